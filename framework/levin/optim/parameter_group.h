#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <levin/optim/algorithm.h>
#include <levin/optim/optimizer_config.h>

namespace levin::detail {

/// How a sharded optimizer divides a parameter among the ranks.
struct Shard {
  at::Tensor whole;

  /// Either one rank updates all of it, or each rank a piece.
  std::optional<int> owner{};

  /// The sizes and strides with which it was cut into pieces.
  at::Tensor layout{};
};

/// A parameter, and the state that is kept for it.
struct TrainedParameter {
  std::string name;
  at::Tensor value;

  /// Empty until the first update.
  NamedTensors state{};

  /// What the parameter was like when its state was made.
  at::DimVector shape{};
  at::ScalarType type = at::kFloat;
  at::Device device = at::kCPU;

  bool is_checked = false;

  /// If this is set, `value` stands in for this rank's part of the parameter.
  std::optional<Shard> shard{};

  const at::Tensor& parameter() const { return shard ? shard->whole : value; }
};

/// Parameters that share an update rule and a learning rate. It keeps their
/// state in line with them and with the rule.
class ParameterGroup {
 public:
  ParameterGroup(Maker maker, const OptimizerConfig::Settings& settings,
                 const NamedTensors& parameters);

  UpdateRule& rule() const { return *rule_; }
  const Maker& maker() const { return maker_; }

  /// What the rule saves for itself, beside the state of each parameter.
  StateDict rule_state() const;

  /// Returns false if the rule has no momentum.
  bool set_momentum(double momentum);

  /// Shows the rule the trainable parameters that it has not seen yet.
  void check_new_members();

  /// Call before an update, since the program may have changed a parameter's
  /// shape, type or device with set_data().
  void follow_changes();

  NamedTensors initial_state(const at::Tensor& parameter) const;

  /// Gives a member the rule's initial state.
  void start(TrainedParameter& member) const;

  void resize(const at::Tensor& parameter, const at::Tensor& from);

  void save_members(StateDict& state) const;
  void load(const StateDict& state, const StateDict& of_rule,
            Ownership ownership);

  std::vector<TrainedParameter> members;
  double lr;

 private:
  /// Starts a member again, and copies in what it had of that state.
  void renew(TrainedParameter& member) const;

  /// Constructs the rule again from options_, and loads `state` into it.
  void remake_rule(const StateDict& state);

  Maker maker_;
  Options options_;
  std::shared_ptr<UpdateRule> rule_;

  /// The latest that set_momentum() has put into options_.
  std::optional<double> momentum_;
};

/// A parameter belongs to the first group whose pattern matches it. Those that
/// are left over come first, as a group of their own.
std::vector<ParameterGroup> make_groups(const OptimizerConfig& config,
                                        const NamedTensors& parameters);

std::unique_ptr<Algorithm> make_algorithm(std::vector<ParameterGroup> groups);

}  // namespace levin::detail
