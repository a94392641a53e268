#pragma once

#include <levin/plugin/run.h>

namespace levin::detail {

class Runner;
struct LoggedValue;

/// The Run that hooks and the module are handed. It has no state of its own:
/// each method asks the part of the Runner that has the answer.
class RunView final : public Run {
 public:
  explicit RunView(Runner& runner) : runner_(runner) {}

  Stage stage() const override;
  bool sanity_checking() const override;
  int64_t current_epoch() const override;
  int64_t global_step() const override;
  int64_t batch_index() const override;
  std::optional<int64_t> batch_count() const override;
  int64_t dataloader_index() const override;
  std::optional<int64_t> max_epochs() const override;
  std::optional<int64_t> estimated_stepping_batches() const override;

  std::optional<double> metric(std::string_view name) const override;
  const Results& results() const override;
  Results progress_bar_metrics() const override;
  const Report& report() const override;

  torch::nn::Module& module() const override;
  NamedTensors weights() const override;
  std::span<Optimizer> optimizers() override;
  at::Device device() const override;
  const Group& group() const override;
  const Options& config() const override;
  std::filesystem::path log_dir() override;

  void log(std::string_view name, const at::Tensor& value,
           const LogOptions& options) override;
  void log(std::string_view name, double value,
           const LogOptions& options) override;
  void log_image(std::string_view name, const at::Tensor& image) override;
  void log_histogram(std::string_view name, const at::Tensor& values) override;

  void request_stop() override;
  void request_checkpoint(const std::filesystem::path& path) override;
  void recompile() override;
  void log_text(std::string_view name, std::string_view text) override;
  using Run::resize;
  void resize(std::string_view name, const at::Tensor& values,
              const at::Tensor& from) override;

  /// For a program's own loop. Without a step, the current one is used.
  void log_between_steps(std::string_view name, const LoggedValue& value,
                         const LogOptions& options,
                         std::optional<int64_t> step);

  /// What the compiled step has done so far. It is empty if compile is off.
  std::string compile_summary() const;
  void time_kernels();

  /// These two are for the module alone.
  std::vector<Optimizer> optimizers_from_config();
  void manual_backward(const at::Tensor& loss, bool retain_graph);

 private:
  void record(std::string_view name, const LoggedValue& value,
              const LogOptions& options);

  Runner& runner_;
};

}  // namespace levin::detail
