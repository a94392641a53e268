// levin plugins check: tries a plugin against what a run relies on. Here is
// what holds for all kinds.
#include "check.h"

#include <iostream>

#include <fmt/format.h>

#include <levin/loader/plugin_file.h>

#include "plugin_call.h"

namespace levin::tool {
namespace {

/// Numbers are compared by value, so that 1 is 1.0.
std::string comparable(const Options& value) {
  if (value.type() == Options::Type::kList) {
    std::string items;
    for (const Options& item : value.items()) {
      items += (items.empty() ? "" : ", ") + comparable(item);
    }
    return "[" + items + "]";
  }
  const bool is_number = value.type() == Options::Type::kInteger ||
                         value.type() == Options::Type::kNumber;
  return is_number ? fmt::format("{}", value.as<double>()) : value.to_json();
}

/// Constructs the plugin, and returns its options with the defaults it took.
Options taken_options(const Candidate& candidate) {
  const detail::PluginFactory& factory = candidate.factory;
  check_not_built_in(factory.kind, factory.name);

  const Options options = options_of(candidate.arguments);
  if (factory.kind == PluginKind::kOptimizer) {
    options.contains("lr");  // Levin reads it for the plugin
  }
  const auto plugin =
      detail::construct(factory, options, stock_context(candidate));
  if (const auto* rule = dynamic_cast<UpdateRule*>(plugin.get())) {
    options.get("lr", rule->default_lr());
  }
  return Options::parse(options.to_json());
}

void check_construction(const Candidate& candidate) {
  const Options taken = taken_options(candidate);

  // One option can change another's default, so only the plain case is held to
  // the table.
  if (!options_of(candidate.arguments).keys().empty()) {
    return;
  }
  for (const OptionInfo& option : candidate.factory.options) {
    if (!option.fallback.empty() && taken.contains(option.name) &&
        comparable(taken[option.name]) !=
            comparable(Options::parse(option.fallback))) {
      throw Error(fmt::format(
          R"(the table gives "{}" the default {}, but the constructor takes {})",
          option.name, option.fallback, comparable(taken[option.name])));
    }
  }
}

void check_initial_state(const Candidate& candidate) {
  const auto make = [&] {
    return detail::construct(candidate.factory, options_of(candidate.arguments),
                             stock_context(candidate));
  };
  StateDict before;
  make()->save(before);

  const auto restored = make();
  if (!before.empty()) {
    restored->load(deep_copy(before));
  }
  StateDict after;
  restored->save(after);
  check_came_back(before, after);
}

bool check_candidate(const Candidate& candidate) {
  if (!passes("it is constructed, with the defaults that its table lists",
              [&] { check_construction(candidate); })) {
    return false;
  }

  const auto keeps_state = [&] {
    return passes("its state survives a save and a load",
                  [&] { check_initial_state(candidate); });
  };
  switch (candidate.factory.kind) {
    case PluginKind::kCallback:
      return keeps_state();
    case PluginKind::kLogger:
      return keeps_state() && check_logger(candidate);
    case PluginKind::kOptimizer:
      return check_optimizer(candidate);
    case PluginKind::kScheduler:
      return check_scheduler(candidate);
    default:
      return check_value(candidate);
  }
}

}  // namespace

Registry Candidate::registry() const {
  Registry registry;
  registry.add_path(factory.file);
  return with_paths(registry, arguments);
}

Options Candidate::spec() const {
  return Options()
      .with("name", fmt::format("\"{}\"", factory.name))
      .with("options", arguments.options);
}

bool passes(std::string_view claim, const std::function<void()>& check) {
  try {
    check();
    std::cout << fmt::format("  ok    {}\n", claim);
    return true;
  } catch (const std::exception& error) {
    std::cout << fmt::format("  FAIL  {}: {}\n", claim, message_of(error));
    return false;
  }
}

bool is_same(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.allclose(b, 0, 0, /*equal_nan=*/true);
}

StateDict deep_copy(const StateDict& state) {
  StateDict copy;
  for (const auto& name : state.names()) {
    copy.set(name, state.tensor(name).clone());
  }
  return copy;
}

void check_came_back(const StateDict& before, const StateDict& after) {
  for (const auto& name : before.names()) {
    if (!after.contains(name) ||
        !is_same(before.tensor(name), after.tensor(name))) {
      throw Error(fmt::format("\"{}\" came back changed", name));
    }
  }
}

bool check_plugins(const PluginArguments& arguments) {
  const auto plugins = detail::inspect_plugin_file(arguments.name);
  if (std::ranges::count(plugins, PluginKind::kLogger,
                         &detail::PluginInfo::kind) > 0) {
    forbid_sockets();  // or the made-up values might end up on a real server
  }

  bool all = true;
  for (const auto& plugin : plugins) {
    Candidate candidate{.factory = detail::load_factory(plugin),
                        .arguments = arguments};
    if (options_of(arguments).keys().empty() &&
        !candidate.factory.example.empty()) {
      candidate.arguments.options = candidate.factory.example;
    }
    std::cout << fmt::format("{} \"{}\"\n", detail::name_of(plugin.kind),
                             plugin.name);
    all &= check_candidate(candidate);
  }

  if (!all && arguments.input.empty()) {
    detail::notice(
        "if the plugin needs other data or options, pass --input or --options, "
        "or give it example_options(). A term or a metric got 6 rows of 5 "
        "log-probabilities, with the fields x, y, reference_logprobs and "
        "original_logprobs");
  }
  return all;
}

}  // namespace levin::tool
