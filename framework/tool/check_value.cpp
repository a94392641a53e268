// levin plugins check: tries a plugin against what a run relies on.
#include <cmath>
#include <iostream>

#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/loader/plugin_file.h>
#include <levin/plugin/context_data.h>
#include <levin/plugin/factory.h>
#include <levin/support/random.h>

#include "commands.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

using detail::value_of;

/// The one parameter of the model that a plugin believes it is training.
constexpr const char* kParameter = "layer.weight";

PluginInput random_input() {
  const auto generator = detail::make_generator(1);
  const auto noise = [&] { return at::randn({6, 5}, generator, at::kDouble); };
  return {.batch = {{"x", noise()},
                    {"y", at::randint(5, {6}, generator, at::kLong)},
                    {"reference_logprobs", noise().log_softmax(-1)},
                    {"original_logprobs", noise().log_softmax(-1)}},
          .step = {.loss = noise().square().mean(),
                   .output = noise().log_softmax(-1),
                   .weight = 6}};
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

bool is_same(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.allclose(b, 0, 0, /*equal_nan=*/true);
}

/// A new instance of the plugin, with a context of its own.
class Subject {
 public:
  Subject(const detail::PluginFactory& factory,
          const PluginArguments& arguments)
      : options(options_of(arguments)),
        context(make_context(arguments)),
        plugin(detail::construct(factory, options, context)) {}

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

  Options options;
  Context context;
  std::shared_ptr<Plugin> plugin;

 private:
  static Context make_context(const PluginArguments& arguments) {
    NamedTensors parameters;
    parameters.insert(kParameter,
                      at::randn({3, 4}, detail::make_generator(2), at::kDouble)
                          .requires_grad_());
    return registry_for(arguments).context(
        {.parameters = parameters,
         .tensor_options = at::TensorOptions(at::kDouble)});
  }
};

/// Each check throws if it fails.
class Checks {
 public:
  Checks(detail::PluginFactory factory, const PluginArguments& arguments)
      : factory_(std::move(factory)),
        arguments_(arguments),
        input_(arguments.input.empty() ? random_input()
                                       : PluginInput::load(arguments.input)) {}

  bool run() const {
    std::cout << fmt::format("{} \"{}\"\n", detail::name_of(factory_.kind),
                             factory_.name);
    if (!passes("it is constructed, with the defaults that its table lists",
                &Checks::construction)) {
      return false;
    }
    if (factory_.kind == PluginKind::kCallback) {
      return passes("its state survives a save and a load",
                    &Checks::bare_round_trip);
    }

    const bool is_metric = factory_.kind == PluginKind::kMetric;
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
    try {
      (this->*check)();
      std::cout << fmt::format("  ok    {}\n", claim);
      return true;
    } catch (const std::exception& error) {
      std::cout << fmt::format("  FAIL  {}: {}\n", claim, message_of(error));
      return false;
    }
  }

  Subject fresh() const { return {factory_, arguments_}; }

  void construction() const {
    const Subject subject = fresh();
    const Options given = options_of(arguments_);
    const Options taken = Options::parse(subject.options.to_json());
    const auto text_of = [](const Options& value) {
      const bool is_number = value.type() == Options::Type::kInteger ||
                             value.type() == Options::Type::kNumber;
      return is_number ? fmt::format("{}", value.as<double>())
                       : value.to_json();
    };

    // One option can change another's default, so only the plain case is held
    // to the table.
    for (const auto& option :
         given.keys().empty() ? factory_.options : OptionTable()) {
      if (!option.fallback.empty() && taken.contains(option.name) &&
          text_of(taken[option.name]) !=
              text_of(Options::parse(option.fallback))) {
        throw Error(fmt::format(
            R"(the table gives "{}" the default {}, but the constructor takes {})",
            option.name, option.fallback, text_of(taken[option.name])));
      }
    }
  }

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

  void bare_round_trip() const {
    const Subject original = fresh();
    StateDict before;
    StateDict after;
    original.plugin->save(before);
    restored_from(original).plugin->save(after);
    for (const auto& name : before.names()) {
      if (!is_same(before.tensor(name), after.tensor(name))) {
        throw Error(fmt::format("\"{}\" came back changed", name));
      }
    }
  }

  /// As after a resume: with copies of the state and of the host's generators.
  Subject restored_from(const Subject& original) const {
    StateDict state;
    original.plugin->save(state);
    for (const auto& name : state.names()) {
      state.set(name, state.tensor(name).clone());
    }

    Subject restored = fresh();
    if (!state.empty()) {
      restored.plugin->load(state);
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

  detail::PluginFactory factory_;
  const PluginArguments& arguments_;
  PluginInput input_;
};

}  // namespace

bool check_plugins(const PluginArguments& arguments) {
  bool all = true;
  for (const auto& plugin : detail::inspect_plugin_file(arguments.name)) {
    all &= Checks(detail::load_factory(plugin), arguments).run();
  }
  if (!all && arguments.input.empty()) {
    detail::notice(
        "the input was 6 rows of 5 log-probabilities, with the fields x, y, "
        "reference_logprobs and original_logprobs. If the plugin needs other "
        "data or options, pass --input or --options");
  }
  return all;
}

}  // namespace levin::tool
