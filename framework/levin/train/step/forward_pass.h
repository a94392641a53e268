#pragma once

#include <string_view>

#include <levin/compile/compiler.h>
#include <levin/runtime/precision.h>
#include <levin/train/loop/progress.h>
#include <levin/train/trainable.h>

namespace levin::detail {

/// One of the module's four steps, and its name for messages.
struct StepMethod {
  Step (Trainable::*function)(const Batch&);
  std::string_view name;
};

/// Calls the module's steps, on the run's device and in its precision.
class ForwardPass {
 public:
  ForwardPass(Trainable& model, const Placement& placement,
              const Progress& progress, const Cursor& cursor,
              Compiler& compiler)
      : model_(model),
        placement_(placement),
        progress_(progress),
        cursor_(cursor),
        compiler_(compiler) {}

  torch::nn::Module& module() const { return model_.as_module(); }
  const Placement& placement() const { return placement_; }

  /// The result has a checked weight. If this rank's slice of the batch is
  /// empty, the module is not called and the result is an empty Step.
  Step run(const StepMethod& method, const Batch& batch) const;

  /// The same for a step that is nothing but the forward pass, and so is
  /// compiled by itself.
  Step evaluate(const StepMethod& method, const Batch& batch) const;

 private:
  Step call(const StepMethod& method, const Batch& batch) const;
  Step weighed(const StepMethod& method, const Batch& batch,
               c10::function_ref<Step()> compute) const;

  Trainable& model_;
  const Placement& placement_;

  // These give an error its place.
  const Progress& progress_;
  const Cursor& cursor_;

  Compiler& compiler_;
};

/// Whether the module returned an empty Step to skip the batch.
inline bool is_skipped(const Step& step) {
  return !step.loss.defined() && !step.output.defined();
}

}  // namespace levin::detail
