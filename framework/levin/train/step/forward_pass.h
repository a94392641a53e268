#pragma once

#include <string_view>

#include <levin/compile/compiler.h>
#include <levin/distributed/shared_batch.h>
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
              Compiler& compiler, const Group& group, bool syncs_batch_norm)
      : model_(model),
        placement_(placement),
        progress_(progress),
        cursor_(cursor),
        compiler_(compiler),
        group_(group),
        syncs_batch_norm_(syncs_batch_norm) {}

  torch::nn::Module& module() const { return model_.as_module(); }
  const Placement& placement() const { return placement_; }

  /// Keep the result for as long as the batch's steps run, so that their batch
  /// norms can span the ranks. Every rank must call it.
  SharedBatch share(const Batch& batch) const {
    return {group_, batch.size(), syncs_batch_norm_};
  }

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
  const Group& group_;
  bool syncs_batch_norm_;
};

/// Whether the module returned an empty Step to skip the batch.
inline bool is_skipped(const Step& step) {
  return !step.loss.defined() && !step.output.defined();
}

}  // namespace levin::detail
