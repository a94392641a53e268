#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/group.h>
#include <levin/core/options.h>
#include <levin/core/results.h>
#include <levin/core/stage.h>
#include <levin/optim/optimizer.h>
#include <levin/plugin/report.h>

namespace torch::nn {
class Module;
}

namespace levin {

struct LogOptions {
  /// Whether to write the value of single steps, and that of the whole epoch.
  /// The default is the first in a training batch, and else the second. With
  /// both, the names end in _step and _epoch.
  std::optional<bool> on_step{};
  std::optional<bool> on_epoch{};

  /// Whether the progress bar shows it.
  bool prog_bar = false;

  /// How values combine, over batches and over ranks.
  Reduction reduce = Reduction::kMean;

  /// This value's weight in a mean. The default is the batch's Step::weight.
  std::optional<double> weight{};
};

/// What a hook sees of the run that calls it.
///
/// Only Levin implements this. New methods go at the end, since plugins call
/// them by position.
class LEVIN_API Run {
 public:
  virtual ~Run();

  virtual Stage stage() const = 0;
  virtual bool sanity_checking() const = 0;

  /// From 0.
  virtual int64_t current_epoch() const = 0;

  /// The number of optimizer steps so far.
  virtual int64_t global_step() const = 0;

  /// The place in the innermost loop. A stream has no batch_count().
  virtual int64_t batch_index() const = 0;
  virtual std::optional<int64_t> batch_count() const = 0;
  virtual int64_t dataloader_index() const = 0;

  /// How many epochs and optimizer steps the fit will have, where known.
  virtual std::optional<int64_t> max_epochs() const = 0;
  virtual std::optional<int64_t> estimated_stepping_batches() const = 0;

  /// The latest value logged under a name: Lightning's callback_metrics.
  virtual std::optional<double> metric(std::string_view name) const = 0;

  /// The latest epoch value of each name, equal on all ranks.
  virtual const Results& results() const = 0;

  /// The latest values that were logged with prog_bar.
  virtual Results progress_bar_metrics() const = 0;

  /// The terms of the latest training batch.
  virtual const Report& report() const = 0;

  virtual torch::nn::Module& module() const = 0;

  /// The module's parameters and buffers, under PyTorch's names.
  virtual NamedTensors weights() const = 0;
  virtual std::span<Optimizer> optimizers() = 0;
  virtual at::Device device() const = 0;
  virtual const Group& group() const = 0;
  virtual const Options& config() const = 0;

  /// The run's folder, which is made if need be.
  virtual std::filesystem::path log_dir() = 0;

  virtual void log(std::string_view name, const at::Tensor& value,
                   const LogOptions& options = {}) = 0;
  virtual void log(std::string_view name, double value,
                   const LogOptions& options = {}) = 0;

  /// An image is [H, W] or [C, H, W], as uint8 or as floats from 0 to 1.
  virtual void log_image(std::string_view name, const at::Tensor& image) = 0;
  virtual void log_histogram(std::string_view name,
                             const at::Tensor& values) = 0;

  /// Ends the fit at the next optimizer step, once min_epochs and min_steps are
  /// reached. One rank's request stops all.
  virtual void request_stop() = 0;

  /// Saves a checkpoint once the current batch, validation or epoch has ended.
  virtual void request_checkpoint(const std::filesystem::path& path) = 0;

  /// With trainer.compile, says that a number which a step uses has changed, so
  /// that the step must be recorded again.
  virtual void recompile() = 0;

  /// Hands a text, such as a sample of the model's, to the loggers.
  virtual void log_text(std::string_view name, std::string_view text) = 0;

  /// Gives a parameter or a buffer new rows, between two batches. Row i takes
  /// the optimizer's state, and any average, of the old row from[i], or starts
  /// afresh at -1. Every rank must call it, and all take the rows of rank 0.
  virtual void resize(std::string_view name, const at::Tensor& values,
                      const at::Tensor& from) = 0;
  void resize(std::string_view name, const at::Tensor& values,
              at::IntArrayRef from);
};

}  // namespace levin
