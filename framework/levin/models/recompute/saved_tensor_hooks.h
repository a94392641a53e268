#pragma once

#include <functional>

#include <levin/core/tensor.h>

namespace levin::detail {

/// While it lives, each tensor that autograd saves on this thread goes to
/// `pack`, and autograd keeps the function that it returns instead. The newest
/// counts.
class SavedTensorHooks {
 public:
  using Unpack = std::function<at::Tensor()>;
  using Pack = std::function<Unpack(const at::Tensor&)>;

  explicit SavedTensorHooks(Pack pack);
  SavedTensorHooks(const SavedTensorHooks&) = delete;
  SavedTensorHooks& operator=(const SavedTensorHooks&) = delete;
  ~SavedTensorHooks();

 private:
  Pack pack_;
  const Pack* outer_;
};

}  // namespace levin::detail
