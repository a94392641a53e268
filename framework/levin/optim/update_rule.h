// What an optimizer derives from, be it built in or a plugin.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/plugin_base.h>
#include <levin/core/tensor.h>

namespace levin {

/// What UpdateRule::update works on. The lists have an entry for each
/// parameter, so they suit LibTorch's _foreach_ and _fused_ functions.
///
/// Only Levin implements this. New methods go at the end, since plugins call
/// them by position.
class LEVIN_API Update {
 public:
  virtual ~Update();

  virtual const std::vector<at::Tensor>& parameters() const = 0;

  /// They are dense, and must not be changed.
  virtual const std::vector<at::Tensor>& gradients() const = 0;

  /// The tensors that initial_state() made under this name.
  virtual const std::vector<at::Tensor>& state(std::string_view name) const = 0;

  /// The group's learning rate, which a scheduler may have changed.
  virtual double lr() const = 0;

  /// Whether that parameter's state is still what initial_state() made. On a
  /// device, the first step then waits to learn whether it was skipped.
  virtual bool is_first(size_t index) = 0;

  /// For a rule that handles_skip(): undefined, or a float32 scalar on the
  /// parameters' device. If it is 1, nothing may change.
  virtual const at::Tensor& skip() const = 0;

  /// For a rule that needs_closure(): the loss that the gradients belong to,
  /// and a way to compute both again from the parameters as they are now.
  virtual const at::Tensor& loss() const = 0;
  virtual void evaluate() = 0;
};

/// An optimizer's arithmetic. Each parameter group has an instance, which is
/// constructed from the group's options. Levin itself reads the option "lr",
/// and keeps, saves and resizes the state of each parameter.
///
/// Plugins derive from this, so it can never change. Later abilities arrive
/// through Update and Plugin::extension.
class LEVIN_API UpdateRule : public Plugin {
 public:
  static constexpr PluginKind kKind = PluginKind::kOptimizer;
  ~UpdateRule() override;

  /// New tensors, of any shape and type, for the state that a parameter starts
  /// with.
  virtual NamedTensors initial_state(const at::Tensor& /*parameter*/) const {
    return NamedTensors();
  }

  /// Changes the parameters and their state in place. Autograd is off.
  /// Parameters without a gradient are left out.
  virtual void update(Update& update) = 0;

  virtual double default_lr() const { return 1e-3; }

  /// Whether each element's new value follows from that element's own value,
  /// gradient and state alone. Levin may then cut the work as it likes: a step
  /// can be several calls, on parts of parameters. The tensors of a call have
  /// one device, and are real, dense and laid out like their parameter.
  /// Any other rule gets all of a group's parameters whole, in one call.
  virtual bool is_elementwise() const { return false; }

  /// Whether update() calls Update::evaluate(). Such a rule has one group, and
  /// gets zeros for a gradient that is missing.
  virtual bool needs_closure() const { return false; }

  /// Whether update() obeys Update::skip(). If not, Levin sees to it that a
  /// skipped step changes nothing.
  virtual bool handles_skip() const { return false; }

  /// Throws if the rule cannot train these parameters. It sees each parameter
  /// before its first update.
  virtual void check(const NamedTensors& /*parameters*/) const {}

  /// A shortcut for schedulers that cycle the momentum. If it returns false,
  /// Levin constructs the rule again, with another "betas"[0] or "momentum".
  virtual bool set_momentum(double /*momentum*/) { return false; }
};

/// Marks a rule that is not elementwise, but updates each parameter from its
/// own value, gradient and state alone: Extended<UpdateRule, TensorwiseRule>. A
/// sharded optimizer then gives each rank only some of the parameters.
struct TensorwiseRule {
  static constexpr std::string_view kId = "levin.tensorwise";
};

}  // namespace levin
