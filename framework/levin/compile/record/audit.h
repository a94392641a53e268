#pragma once

#include <functional>
#include <vector>

#include <ATen/core/Generator.h>

#include <levin/core/tensor.h>

namespace levin::detail::compile {

/// A read through const_data_ptr() can only be seen by making it throw. The
/// step must then start over, so this keeps what it takes to undo its
/// beginning.
class Audit {
 public:
  /// Call each before the step first changes the thing.
  void keep_elements(const at::Tensor& tensor);
  void keep_gradient(const at::Tensor& parameter);
  void keep_state(const at::Generator& generator);

  /// For a call to the host, which could not be undone.
  void put_off(std::function<void()> call);

  /// Call one of these at the end.
  void catch_up() const;
  void undo() const;

 private:
  std::vector<std::function<void()>> undo_steps_;
  std::vector<std::function<void()>> calls_;
};

}  // namespace levin::detail::compile
