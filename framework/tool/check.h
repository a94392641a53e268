// What the parts of `levin plugins check` share.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include <levin/loader/registry.h>
#include <levin/plugin/factory.h>

#include "commands.h"

namespace levin::tool {

/// A plugin that is being checked.
struct Candidate {
  detail::PluginFactory factory;

  /// With the plugin's example, if the user gave no options.
  PluginArguments arguments;

  /// A registry that finds this plugin first.
  Registry registry() const;

  /// {"name", "options"}, as a config would have it.
  Options spec() const;
};

/// Runs a check, which throws if it fails, and prints its verdict.
bool passes(std::string_view claim, const std::function<void()>& check);

/// Equal to the bit, where NaN equals NaN.
bool is_same(const at::Tensor& a, const at::Tensor& b);

/// As a checkpoint would give it back: with tensors of its own.
StateDict deep_copy(const StateDict& state);

/// Throws unless all of `before` is in `after`.
void check_came_back(const StateDict& before, const StateDict& after);

/// A context with a stand-in model, which offers what the plugin may ask for.
Context stock_context(const Candidate& candidate);

// These print their verdicts, and return whether all checks passed.
bool check_value(const Candidate& candidate);  // a term or a metric
bool check_optimizer(const Candidate& candidate);
bool check_scheduler(const Candidate& candidate);
bool check_logger(const Candidate& candidate);

/// From now on, no thread or child of this process can open a socket.
void forbid_sockets();

}  // namespace levin::tool
