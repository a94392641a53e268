#include <levin/compile/geometry.h>

namespace levin::detail::compile {

Geometry Geometry::of(const at::Tensor& tensor) {
  return {.type = tensor.scalar_type(),
          .sizes = at::DimVector(tensor.sizes()),
          .strides = at::DimVector(tensor.strides()),
          .offset = tensor.storage_offset(),
          .is_conjugated = tensor.is_conj(),
          .is_negated = tensor.is_neg()};
}

Geometry Geometry::of_bytes(size_t bytes) {
  return {.sizes = {static_cast<int64_t>(bytes)}, .strides = {1}};
}

bool Geometry::describes(const at::Tensor& tensor) const {
  return tensor.defined() && is_plain(tensor) && tensor.scalar_type() == type &&
         tensor.sizes().equals(sizes) && tensor.strides().equals(strides) &&
         tensor.storage_offset() == offset &&
         tensor.is_conj() == is_conjugated && tensor.is_neg() == is_negated;
}

at::Tensor Geometry::over(c10::Storage storage) const {
  const c10::DispatchKeySet keys(
      c10::computeDispatchKey(type, at::kStrided, storage.device()));
  auto impl = c10::make_intrusive<c10::TensorImpl>(
      std::move(storage), keys, c10::scalarTypeToTypeMeta(type));
  impl->set_sizes_and_strides(at::IntArrayRef(sizes), at::IntArrayRef(strides),
                              offset);
  if (is_conjugated || is_negated) {
    impl->_set_conj(is_conjugated);
    impl->_set_neg(is_negated);
  }
  return at::Tensor(std::move(impl));
}

at::Tensor copy_of_memory(const at::Tensor& tensor) {
  const c10::Storage& storage = tensor.storage();
  const at::Tensor bytes = Geometry::of_bytes(storage.nbytes()).over(storage);
  return Geometry::of(tensor).over(bytes.clone().storage());
}

bool is_plain(const at::Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() &&
         !tensor.is_quantized() && tensor.has_storage();
}

}  // namespace levin::detail::compile
