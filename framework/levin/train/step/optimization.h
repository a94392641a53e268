#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <c10/util/FunctionRef.h>

#include <levin/config/run_config.h>
#include <levin/optim/updater.h>
#include <levin/train/loop/progress.h>

namespace torch::nn {
class Module;
}

namespace levin::detail {

/// Where a batch stands in its accumulation window. It may be first and last.
struct WindowPosition {
  bool is_first;
  bool is_last;
};

struct BatchLoss {
  /// It has no total if the batch was skipped, or if this rank had no data.
  const Report& report;
  double weight;

  /// Computes the report again, for an optimizer such as L-BFGS.
  c10::function_ref<Report()> recompute;
};

struct OptimizationParts {
  const RunConfig& config;
  std::span<Optimizer> optimizers;
  const torch::nn::Module& module;
  const Group& group;
  at::Device device;
  size_t supervised_losses;
  std::shared_ptr<LossScaler> scaler;
  std::shared_ptr<FiniteCheck> finite;
  const Progress& progress;
  UpdateListener& listener;

  SyncOptions sync_options() const {
    return {.bucket_bytes = config.trainer.bucket_bytes(),
            .compresses = config.trainer.gradient_compression == "bf16"};
  }

  UpdaterOptions updater_options() const {
    return {.group = group,
            .scaler = scaler,
            .finite = finite,
            .window_size = config.trainer.accumulate_grad_batches,
            .clip_limit = config.trainer.gradient_clip_val,
            .clips_by_norm = config.trainer.gradient_clip_algorithm == "norm",
            .listener = &listener};
  }
};

/// Decides when the module's Updater runs backward and steps. Under automatic
/// optimization Levin decides, and under manual optimization the module does.
class Optimization {
 public:
  virtual ~Optimization() = default;

  virtual bool is_manual() const = 0;

  /// The step calls begin_batch() before the forward pass, and end_batch() once
  /// it has the total.
  virtual void begin_batch(int64_t /*samples*/) {}
  virtual void end_batch(const BatchLoss& loss, WindowPosition position) = 0;

  /// Steps on a window that is not full.
  virtual void flush_window() {}

  /// Follows a parameter that has got new rows.
  virtual void resize(const at::Tensor& parameter, const at::Tensor& from) = 0;

  /// The gradients that are still needed, as the Updater saves them.
  virtual void save(StateDict& state) const = 0;
  virtual void load(std::span<const StateDict> windows) = 0;
};

}  // namespace levin::detail
