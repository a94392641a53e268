#pragma once

#include <span>
#include <string>

#include <levin/compile/compiler.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/checkpoint/saved_lengths.h>
#include <levin/train/hook_caller.h>
#include <levin/train/step/optimization.h>

namespace levin::detail {

/// Gives weights new rows, and has everything follow that keeps something for
/// each row.
class Resizer {
 public:
  struct Parts {
    const torch::nn::Module& module;
    /// The parameters that loss plugins train, whose optimizers are their own.
    const NamedTensors& claimed;
    const Group& group;
    std::span<Optimizer> optimizers;
    Optimization& optimization;
    const HookCaller& hooks;
    Compiler& compiler;
    const Cursor& cursor;
  };

  explicit Resizer(const Parts& parts) : parts_(parts) {}

  /// This is Run::resize.
  void resize(std::string_view name, at::Tensor values, at::Tensor from);

  /// The lengths that the weights must take before the checkpoint is loaded.
  SavedLengths lengths_in(const Checkpoint& checkpoint) const;
  void adopt(const SavedLengths& lengths) const;

 private:
  void replace(const at::Tensor& weight, const at::Tensor& values,
               const at::Tensor& from) const;

  Parts parts_;
};

}  // namespace levin::detail
