#pragma once

#include <cstdint>

#include <ATen/core/DimVector.h>
#include <c10/util/accumulate.h>

#include <levin/core/tensor.h>

namespace levin::detail::compile {

/// How a tensor lies in its storage. The two together are the tensor, as far as
/// a kernel is concerned.
struct Geometry {
  static Geometry of(const at::Tensor& tensor);

  /// The first `bytes` of a storage, as a row of uint8.
  static Geometry of_bytes(size_t bytes);

  bool operator==(const Geometry&) const = default;
  bool describes(const at::Tensor& tensor) const;

  int64_t numel() const { return c10::multiply_integers(sizes); }
  size_t offset_in_bytes() const { return offset * c10::elementSize(type); }

  /// A tensor of this geometry on `storage`. It has no autograd history.
  at::Tensor over(c10::Storage storage) const;

  at::ScalarType type = at::kByte;
  at::DimVector sizes{};
  at::DimVector strides{};
  int64_t offset = 0;
  bool is_conjugated = false;
  bool is_negated = false;
};

/// Whether a tensor is a Geometry over a storage, unlike a sparse, nested or
/// quantized one.
bool is_plain(const at::Tensor& tensor);

/// The same geometry on a copy of the tensor's whole storage. Unlike clone(),
/// it keeps the order in which a kernel would add up the elements.
at::Tensor copy_of_memory(const at::Tensor& tensor);

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;

/// Refers to a tensor without keeping it alive.
class WeakTensor {
 public:
  explicit WeakTensor(const at::Tensor& tensor)
      : impl_(tensor.getIntrusivePtr()) {}

  /// The result is undefined once the tensor is gone.
  at::Tensor lock() const { return at::Tensor(impl_.lock()); }

 private:
  c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl> impl_;
};

}  // namespace levin::detail::compile
