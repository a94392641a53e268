#include <ATen/EmptyTensor.h>

#include <levin/support/deferred_tensor.h>

namespace levin::detail {
namespace {

using MakeTensor = std::function<at::Tensor()>;

void delete_maker(void* make) {
  delete static_cast<MakeTensor*>(make);
}

}  // namespace

at::Tensor deferred_tensor(at::IntArrayRef shape, at::ScalarType type,
                           MakeTensor make) {
  at::Tensor tensor = at::detail::empty_meta(shape, type);
  tensor.storage().set_data_ptr_noswap(
      {nullptr, new MakeTensor(std::move(make)), delete_maker, at::kMeta});
  return tensor;
}

bool is_deferred(const at::Tensor& tensor) {
  return tensor.is_meta() &&
         tensor.storage().data_ptr().get_deleter() == delete_maker;
}

at::Tensor with_values(const at::Tensor& tensor) {
  return is_deferred(tensor)
             ? (*tensor.storage().data_ptr().cast_context<MakeTensor>(
                   delete_maker))()
             : tensor;
}

}  // namespace levin::detail
