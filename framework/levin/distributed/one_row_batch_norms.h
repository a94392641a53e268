#pragma once

#include <functional>
#include <vector>

#include <levin/core/tensor.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

/// While it lives, a module's torch::nn batch norms accept a single row.
///
/// In training they refuse one before they call the operator, and their
/// forward() is not virtual. But they first count the batch, which is an
/// operator too. So a layer is put into eval mode from that call until the
/// next, and whoever takes over torch::batch_norm must treat it as training.
class OneRowBatchNorms {
 public:
  explicit OneRowBatchNorms(torch::nn::Module& module);
  OneRowBatchNorms(const OneRowBatchNorms&) = delete;
  OneRowBatchNorms& operator=(const OneRowBatchNorms&) = delete;
  ~OneRowBatchNorms();

  /// Call when a number is added to `tensor` in place.
  void begin_call_if_counter(const at::Tensor& tensor);

  /// Call from torch::batch_norm. Returns whether its layer is in training.
  bool end_call();

 private:
  template <typename Norm>
  void add_if(torch::nn::Module& module);

  struct Layer {
    torch::nn::Module* module;
    at::Tensor counter;
  };

  std::vector<Layer> layers_;
  std::vector<std::function<void()>> undo_;
  torch::nn::Module* in_call_ = nullptr;
};

}  // namespace levin::detail
