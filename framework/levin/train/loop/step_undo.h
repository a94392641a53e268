#pragma once

#include <vector>

#include <levin/objective/term_pipeline.h>
#include <levin/support/random_streams.h>
#include <levin/support/tensor_copies.h>
#include <levin/train/log/step_reporter.h>
#include <levin/train/step/optimization.h>

namespace levin::detail {

/// Takes back a batch that has failed before any optimizer stepped on it, so
/// that the program can go on. The module's own weights need no copy for that.
class StepUndo {
 public:
  struct Parts {
    const torch::nn::Module& module;

    /// The parameters that loss plugins train during the forward pass.
    const NamedTensors& claimed;
    const TermPipeline& terms;
    Optimization& optimization;
    size_t optimizer_count;
    LossScaler& scaler;
    FiniteCheck& finite;
    StepReporter& reporter;
    const GlobalGenerators& global_generators;
    RandomStreams& plugin_generators;
    const Progress& progress;
  };

  explicit StepUndo(const Parts& parts);

  void mark();

  /// Whether no optimizer has stepped since mark().
  bool is_possible() const { return parts_.progress.global_step == step_; }
  void undo();

 private:
  bool are_gradients_needed() const;

  Parts parts_;

  /// The tensors that a batch changes in place.
  std::vector<at::Tensor> changing_;

  int64_t step_ = -1;
  int64_t batch_ = -1;
  size_t unread_losses_ = 0;
  bool holds_gradients_ = false;
  StateDict generators_;

  // First come the copies of the changing tensors, and then those of the state
  // with these names.
  TensorCopies copies_;
  std::vector<std::string> names_;
};

}  // namespace levin::detail
