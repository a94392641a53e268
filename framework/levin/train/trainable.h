#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/plugin/hooks.h>
#include <levin/plugin/network.h>

namespace levin {

class Module;

namespace detail {
class ExportedTask;
class Runner;
class RunView;
}  // namespace detail

/// What levin::Module adds to torch::nn::Module: steps, hooks and logging.
/// Derive from Module. This half stands apart so that the loops compile without
/// torch::nn's headers.
class LEVIN_API Trainable : public Hooks {
 public:
  ~Trainable() override;

  virtual Step training_step(const Batch& batch);
  virtual Step validation_step(const Batch& batch);

  /// These default to validation_step. predict keeps Step::output.
  virtual Step test_step(const Batch& batch);
  virtual Step predict_step(const Batch& batch);

  /// The default builds what the config's "optimizer" or "optimizers" names.
  virtual std::vector<Optimizer> configure_optimizers();

  /// Return false to call manual_backward() and the optimizers yourself in
  /// training_step.
  virtual bool automatic_optimization() const { return true; }

  /// Logs a scalar. Outside a run, and in predict, it does nothing.
  void log(std::string_view name, const at::Tensor& value,
           const LogOptions& options = {});
  void log(std::string_view name, double value, const LogOptions& options = {});

  /// The run that is calling this module. Without one it is an Error.
  Run& run() const;
  std::span<Optimizer> optimizers() const;

  /// backward(), with the run's hooks and loss scaling.
  void manual_backward(const at::Tensor& loss, bool retain_graph = false);

  virtual torch::nn::Module& as_module() = 0;

 private:
  friend class Module;
  friend class detail::ExportedTask;
  friend class detail::Runner;

  void offer_function(std::string name, Function function);

  /// `wrap` is called when a run starts, by when all parameters exist.
  void offer_network(std::string name, std::function<Network()> wrap);

  detail::RunView& view() const;

  detail::RunView* run_ = nullptr;
  std::map<std::string, Function> functions_;
  std::map<std::string, std::function<Network()>> networks_;
};

}  // namespace levin
