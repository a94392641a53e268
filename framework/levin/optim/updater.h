#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include <levin/distributed/gradient_sync.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/finite_check.h>
#include <levin/optim/loss_scaler.h>
#include <levin/optim/optimizer.h>

namespace levin::detail {

/// Is told of the points between an Updater's phases, where hooks run.
class UpdateListener {
 public:
  virtual ~UpdateListener() = default;

  virtual void before_zero_grad(Optimizer& optimizer) = 0;
  virtual void before_backward(const at::Tensor& loss) = 0;
  virtual void after_backward() = 0;

  /// The gradients are averaged and unscaled, but not yet clipped.
  virtual void before_optimizer_step(Optimizer& optimizer) = 0;

  /// Whether that call may look at the gradients.
  virtual bool watches_gradients() const = 0;

  /// Nothing but the optimizer itself can fail after this.
  virtual void before_update() = 0;

  /// It is also called for a step that was skipped because float16 overflowed.
  virtual void after_optimizer_step() = 0;
};

struct UpdaterOptions {
  Group group{};

  /// All Updaters of a run share one scaler, and its owner calls update().
  std::shared_ptr<LossScaler> scaler = std::make_shared<LossScaler>();

  /// It is shared too. While it has found a bad value, no step is made.
  std::shared_ptr<FiniteCheck> finite = std::make_shared<FiniteCheck>();

  /// How many batches a full accumulation window has.
  int64_t window_size = 1;

  /// A limit of 0 turns clipping off.
  double clip_limit = 0;
  bool clips_by_norm = true;

  /// If this is set, backward computes the gradients of these parameters only.
  const NamedTensors* only_parameters = nullptr;

  UpdateListener* listener = nullptr;
};

/// The optimizers that step together, on gradients that are clipped as one.
struct UpdateTarget {
  // NOLINTNEXTLINE(*-explicit-*): most steps are one optimizer's
  UpdateTarget(Optimizer& optimizer)
      : optimizers(&optimizer, 1), parameters(optimizer.parameters()) {}
  UpdateTarget(std::span<Optimizer> optimizers, const NamedTensors& parameters)
      : optimizers(optimizers), parameters(parameters) {}

  std::span<Optimizer> optimizers;
  const NamedTensors& parameters;
};

/// Turns losses into new weights: backward, accumulation, the mean over the
/// ranks, loss scaling, clipping and the optimizer's step. The module, a
/// plugin's own network and the parity stepper are all trained through it.
class Updater {
 public:
  Updater(std::shared_ptr<GradientReducer> reducer, UpdaterOptions options);

  const UpdaterOptions& options() const { return options_; }

  /// Drops the gradients, and starts an empty accumulation window.
  void begin_window(const UpdateTarget& target);

  /// What the window's gradients are to be multiplied by.
  double window_factor() const { return window_.factor; }

  /// Adds a batch's gradient to the window, with the given weight. A rank that
  /// has no data for the batch does not call it.
  void accumulate(const at::Tensor& loss, double weight, bool ends_window);

  /// Steps on the weighted mean gradient of the window. Every rank calls it.
  /// The closure is for an optimizer that evaluates the loss several times.
  /// Inside a step that may be recorded, call it through on_host().
  void step(const UpdateTarget& target, const Closure& closure = {});

  /// These two are for callers that keep no window: they run a backward pass,
  /// and step on the gradients as they are.
  void backward(const at::Tensor& loss, double weight,
                bool retain_graph = false);
  void step(const UpdateTarget& target, const GradientShare& share,
            const Closure& closure);

  /// Call once a parameter has got another shape.
  void follow_resize() { reducer_->follow_resize(); }

  /// Saves this rank's window, with the gradients of `parameters`.
  void save_window(StateDict& state, const NamedTensors& parameters) const;

  /// After a resume on fewer ranks, one rank takes over several windows.
  void load_window(std::span<const StateDict> windows,
                   const NamedTensors& parameters);

 private:
  struct BackwardOptions {
    double factor = 1;
    bool retain_graph = false;
    bool ends_window = false;
  };

  void scaled_backward(const at::Tensor& loss, const BackwardOptions& options);

  /// Returns what LossScaler::unscale does.
  at::Tensor prepare_gradients(const UpdateTarget& target, GradientShare share);

  void step_with_closure(Optimizer& optimizer, const GradientShare& share,
                         const Closure& closure);
  at::Tensor mean_over_ranks(const at::Tensor& loss, double weight) const;

  template <typename Event, typename... Arguments>
  void notify(Event event, Arguments&... arguments) const {
    if (options_.listener != nullptr) {
      (options_.listener->*event)(arguments...);
    }
  }

  std::shared_ptr<GradientReducer> reducer_;
  UpdaterOptions options_;
  GradientShare window_;
};

}  // namespace levin::detail
