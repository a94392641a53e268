#pragma once

#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

namespace simulated {

/// For one call of a CPU kernel, this turns the arguments into CPU tensors on
/// the same memory, and the results into tensors of the device. Nothing is
/// copied, so views, strides and overlaps are just as the CPU has them.
class HostAliases {
 public:
  explicit HostAliases(c10::Device device) : device_(device) {}

  /// What is not on the device is returned as it is.
  c10::IValue to_host(const c10::IValue& value);
  at::Tensor to_host(const at::Tensor& tensor);

  /// Passes on what the kernel did to its arguments' shapes and storages.
  void update_arguments();

  c10::IValue to_device(const c10::IValue& value);

 private:
  template <typename T>
  struct Alias {
    T on_device;
    T on_host;
  };

  c10::Storage to_host(const c10::Storage& storage);
  c10::Storage to_device(const c10::Storage& host);
  at::Tensor to_device(const at::Tensor& host);

  /// Gives `tensor` the shape and the memory of `host`.
  void mirror(const at::Tensor& tensor, const at::Tensor& host);

  c10::Device device_;
  std::vector<Alias<at::Tensor>> tensors_;
  std::vector<Alias<c10::Storage>> storages_;
};

}  // namespace simulated
