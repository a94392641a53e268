#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

/// A parameter, and the state that an update rule keeps for it.
struct TrainedParameter {
  std::string name;
  at::Tensor value;

  /// One tensor for each of the rule's state_names(). It is undefined until the
  /// rule first makes it.
  std::vector<at::Tensor> state;
};

/// An optimizer's arithmetic, with the hyperparameters of one parameter group.
/// Groups, saving and loading are the same for all rules, and are not its job.
class UpdateRule {
 public:
  virtual ~UpdateRule() = default;

  /// Reads the hyperparameters. One that is not given keeps its value.
  virtual void read(const Options& options) = 0;

  /// PyTorch's names for the state of a parameter. "step" is a float32 scalar,
  /// and the others have the parameter's shape and type.
  virtual std::vector<std::string> state_names() const = 0;

  /// Updates the parameters from their gradients, with autograd off. They have
  /// one type and one device, and either all or none of them have state.
  /// `skip` is a float32 scalar on that device. If it is 1, nothing may change.
  virtual void update(std::span<TrainedParameter* const> parameters,
                      const std::optional<at::Tensor>& skip) const = 0;

  /// For schedulers that cycle the momentum. Returns false if there is none.
  virtual bool set_momentum(double /*momentum*/) { return false; }

  double lr = 1e-3;
};

/// An optimizer that the config can name.
struct UpdateRuleKind {
  std::string_view name;

  /// The name of PyTorch's class, which lr_monitor logs.
  std::string_view class_name;

  /// Copies `like`, or makes a rule with PyTorch's defaults if that is null.
  std::unique_ptr<UpdateRule> (*make)(const UpdateRule* like);
};

/// The first is the default.
std::span<const UpdateRuleKind> update_rule_kinds();

}  // namespace levin::detail
