// levin plugins check, for regularizers, losses and metrics.
#include <algorithm>
#include <cmath>

#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/core/tensors.h>
#include <levin/plugin/context_data.h>
#include <levin/plugin/factory.h>
#include <levin/support/random.h>

#include "check.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

using detail::value_of;

/// The one parameter of the model that a plugin believes it is training.
constexpr const char* kParameter = "layer.weight";

/// They differ in "y": class labels, then numbers of the output's shape, then
/// zeros and ones of that shape.
std::vector<PluginInput> stock_inputs() {
  const auto generator = detail::make_generator(1);
  const auto noise = [&] { return at::randn({6, 5}, generator, at::kDouble); };
  const PluginInput labelled = {
      .batch = {{"x", noise()},
                {"y", at::randint(5, {6}, generator, at::kLong)},
                {"reference_logprobs", noise().log_softmax(-1)},
                {"original_logprobs", noise().log_softmax(-1)}},
      .step = {.loss = noise().square().mean(),
               .output = noise().log_softmax(-1),
               .weight = 6}};

  std::vector<PluginInput> inputs(3, labelled);
  inputs[1].batch.set("y", noise());
  inputs[2].batch.set("y", noise().gt(0).to(at::kDouble));
  return inputs;
}

/// The names under which a plugin might look for a function or a network: the
/// customary ones, and each string among its options and their defaults.
std::vector<std::string> wanted_names(const Candidate& candidate) {
  std::vector<std::string> names = {"forward", "teacher"};
  for (const OptionInfo& option : candidate.factory.options) {
    if (option.fallback.size() > 2 && option.fallback.starts_with('"')) {
      names.emplace_back(option.fallback.substr(1, option.fallback.size() - 2));
    }
  }
  const Options given = options_of(candidate.arguments);
  for (const std::string& key : given.keys()) {
    if (given[key].type() == Options::Type::kString) {
      names.push_back(given.get<std::string>(key));
    }
  }
  return names;
}

/// A network whose output has the shape of its input, whatever that is.
Network scaling_by(const at::Tensor& weight) {
  return {.forward =
              [weight](const at::Tensor& input, const at::Tensor& /*unused*/) {
                return NetworkOutput{
                    .outputs = {input.mul(weight.square().mean())}};
              },
          .parameters = {{kParameter, weight}}};
}

PluginInput copy_of(const PluginInput& input) {
  PluginInput copy = input;
  copy.step.output = input.step.output.detach().clone();
  if (input.step.loss.defined()) {
    copy.step.loss = input.step.loss.clone();
  }
  for (const auto& [name, field] : input.batch.fields()) {
    copy.batch.set(name, field.clone());
  }
  return copy;
}

/// A new instance of the plugin, with a context of its own.
class Subject {
 public:
  explicit Subject(const Candidate& candidate)
      : context(stock_context(candidate)),
        plugin(detail::construct(candidate.factory,
                                 options_of(candidate.arguments), context)) {}

  /// The plugin's value. Unless told to train, a Loss stays as it is.
  at::Tensor value(const PluginInput& input, bool trains = false) const {
    if (auto* metric = dynamic_cast<Metric*>(plugin.get())) {
      const c10::NoGradGuard no_grad;
      Group alone;
      metric->update(input.batch, input.step);
      return metric->compute(alone).clone();
    }
    if (auto* loss = dynamic_cast<Loss*>(plugin.get());
        loss != nullptr && trains) {
      loss->update(input.batch, input.step.output.detach(), context);
    }
    return compute_term(*plugin, input, context).value;
  }

  at::Tensor parameter() const { return context.parameters()[kParameter]; }

  Context context;
  std::shared_ptr<Plugin> plugin;
};

/// The user's input, or else the first stock input that the plugin takes.
PluginInput input_for(const Candidate& candidate) {
  if (!candidate.arguments.input.empty()) {
    return PluginInput::load(candidate.arguments.input);
  }
  const auto is_taken = [&](const PluginInput& input) {
    try {
      const at::Tensor value = Subject(candidate).value(copy_of(input));
      return value.isfinite().any().item<bool>();
    } catch (const std::exception&) {
      return false;
    }
  };
  const std::vector<PluginInput> inputs = stock_inputs();
  const auto found = std::ranges::find_if(inputs, is_taken);
  return found == inputs.end() ? inputs.front() : *found;
}

/// Each check throws if it fails.
class Checks {
 public:
  explicit Checks(const Candidate& candidate)
      : candidate_(candidate), input_(input_for(candidate)) {}

  bool run() const {
    const bool is_metric = candidate_.factory.kind == PluginKind::kMetric;
    if (!(is_metric ? passes("compute() changes nothing, and reset() forgets",
                             &Checks::metric_rules)
                    : passes("its value is a finite scalar",
                             &Checks::scalar_value))) {
      return false;
    }
    bool all = is_metric || passes("its gradient matches finite differences",
                                   &Checks::gradient);
    all &= passes("it leaves its inputs untouched", &Checks::untouched_inputs);
    all &=
        passes("it repeats itself from the same seed", &Checks::repeatability);
    all &= passes("its state survives a save and a load", &Checks::round_trip);
    return all;
  }

 private:
  bool passes(std::string_view claim, void (Checks::*check)() const) const {
    return tool::passes(claim, [&] { (this->*check)(); });
  }

  Subject fresh() const { return Subject(candidate_); }

  void scalar_value() const {
    const auto value = fresh().value(copy_of(input_));
    if (value.numel() != 1 || !std::isfinite(value_of(value))) {
      throw Error("it is " + (value.numel() == 1
                                  ? fmt::format("{}", value_of(value))
                                  : detail::describe(value)));
    }
  }

  void metric_rules() const {
    const Subject subject = fresh();
    auto& metric = dynamic_cast<Metric&>(*subject.plugin);
    Group alone;
    const auto first = subject.value(copy_of(input_));
    if (!is_same(first, metric.compute(alone))) {
      throw Error("a second compute() gave another value");
    }
    subject.value(other_input());
    metric.reset();
    if (!is_same(first, subject.value(copy_of(input_)))) {
      throw Error("after reset() the same batch gave another value");
    }
  }

  void gradient() const {
    compare_slopes("the output", [](const Subject&, const PluginInput& input) {
      return input.step.output;
    });
    compare_slopes(kParameter, [](const Subject& subject, const PluginInput&) {
      return subject.parameter();
    });
  }

  /// `pick` says which tensor the gradient is taken with respect to. Each value
  /// comes from a new instance, so that state and random draws are the same.
  void compare_slopes(std::string_view what,
                      at::Tensor (*pick)(const Subject&,
                                         const PluginInput&)) const {
    constexpr double kNudge = 1e-6;
    const PluginInput input = copy_of(input_);
    const Subject subject = fresh();
    const auto tensor = pick(subject, input).requires_grad_();
    const auto claimed =
        subject.context.gradient(subject.value(input), tensor).flatten();

    for (int64_t i = 0; i < claimed.numel(); ++i) {
      const auto value_at = [&](double offset) {
        const PluginInput nudged = copy_of(input_);
        const Subject other = fresh();
        pick(other, nudged).detach().view(-1)[i].add_(offset);
        return value_of(other.value(nudged));
      };
      const double measured =
          (value_at(kNudge) - value_at(-kNudge)) / (2 * kNudge);
      if (!(std::abs(value_of(claimed[i]) - measured) <=
            1e-6 + (1e-4 * std::abs(measured)))) {
        throw Error(
            fmt::format("for element {} of {} it is {:.6g}, expected {:.6g}", i,
                        what, value_of(claimed[i]), measured));
      }
    }
  }

  void untouched_inputs() const {
    const PluginInput input = copy_of(input_);
    const Subject subject = fresh();
    const auto parameter = subject.parameter().detach().clone();
    subject.value(input, /*trains=*/true);
    if (!is_same(subject.parameter(), parameter)) {
      throw Error("it changed a parameter of the model");
    }
    if (input.step.loss.defined() &&
        !is_same(input.step.loss, input_.step.loss)) {
      throw Error("it changed the loss");
    }
    if (!is_same(input.step.output, input_.step.output)) {
      throw Error("it changed the output");
    }
    for (const auto& [name, field] : input_.batch.fields()) {
      if (!is_same(input.batch[name], field)) {
        throw Error(fmt::format("it changed the field \"{}\"", name));
      }
    }
  }

  void repeatability() const {
    if (!is_same(fresh().value(copy_of(input_), true),
                 fresh().value(copy_of(input_), true))) {
      throw Error(
          "two instances gave different values. Draw from context.generator()");
    }
  }

  void round_trip() const {
    const Subject original = fresh();
    original.value(other_input(), /*trains=*/true);
    const Subject restored = restored_from(original);
    if (!is_same(original.value(copy_of(input_), true),
                 restored.value(copy_of(input_), true))) {
      throw Error(
          "a loaded instance went on differently. Does save() leave something "
          "out?");
    }
  }

  /// As after a resume: with copies of the state and of the host's generators.
  Subject restored_from(const Subject& original) const {
    StateDict state;
    original.plugin->save(state);

    Subject restored = fresh();
    if (!state.empty()) {
      restored.plugin->load(deep_copy(state));
    }
    StateDict generators;
    original.context.data().host->random->save(generators);
    restored.context.data().host->random->load(generators);
    return restored;
  }

  PluginInput other_input() const {
    PluginInput other = copy_of(input_);
    other.step.output = other.step.output.mul(1.5);
    if (other.step.output.dim() > 0) {
      other.step.output = other.step.output.flip(0);
    }
    if (other.step.loss.defined()) {
      other.step.loss = other.step.loss.add(1);
    }
    return other;
  }

  const Candidate& candidate_;
  PluginInput input_;
};

}  // namespace

Context stock_context(const Candidate& candidate) {
  const auto weight = [](uint64_t seed) {
    return at::randn({3, 4}, detail::make_generator(seed), at::kDouble)
        .requires_grad_();
  };
  const Network model = scaling_by(weight(2));
  Context context =
      detail::with_builtin_callbacks(candidate.registry())
          .context({.parameters = model.parameters,
                    .tensor_options = at::TensorOptions(at::kDouble)});

  // Only "forward" is the model itself. A teacher or a critic is another one.
  for (const std::string& name : wanted_names(candidate)) {
    context.offer(name, name == "forward" ? model : scaling_by(weight(3)));
  }
  return context;
}

bool check_value(const Candidate& candidate) {
  return Checks(candidate).run();
}

}  // namespace levin::tool
