// What all kinds of plugin share. Built plugins depend on it, so it is frozen,
// except that kinds can be added at the end.
#pragma once

#include <cstdint>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>

namespace levin {

enum class PluginKind : uint8_t {
  kRegularizer,
  kLoss,
  kMetric,
  kCallback,
  kLogger,
  kOptimizer,
  kScheduler,
};

/// What all plugins have in common. Each also needs a static name(), and a
/// constructor from (const Options&) or (const Options&, const Context&).
class LEVIN_API Plugin {
 public:
  virtual ~Plugin();

  /// Whatever must survive a resume.
  virtual void save(StateDict&) const {}
  virtual void load(const StateDict&) {}

  /// The plugin's implementation of a further interface, or null.
  virtual void* extension(std::string_view /*id*/) { return nullptr; }
};

}  // namespace levin
