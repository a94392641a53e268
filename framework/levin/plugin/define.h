// LEVIN_PLUGIN, and what a class must look like to be given to it.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>
#include <vector>

#include <levin/core/options.h>
#include <levin/plugin/behaviours.h>
#include <levin/plugin/context.h>
#include <levin/plugin/record.h>
#include <levin/plugin/supervised_loss.h>

namespace levin {

/// A row of a plugin's optional `static OptionTable option_table()`, which
/// `levin plugins show` prints.
struct OptionInfo {
  std::string_view name;

  /// "number", "integer", "boolean", "string", "list" or "object", or several
  /// joined by " or ".
  std::string_view type;

  /// As JSON. Empty if there is none.
  std::string_view fallback;
  std::string_view help;
};

using OptionTable = std::vector<OptionInfo>;

namespace detail {

/// These are constructed before there is a run, and so without a Context.
template <typename T>
concept IsRuleOrCurve =
    std::derived_from<T, UpdateRule> || std::derived_from<T, LrCurve>;

template <typename T>
concept HasBehaviour =
    IsRuleOrCurve<T> || std::derived_from<T, Regularizer> ||
    std::derived_from<T, Loss> || std::derived_from<T, Metric> ||
    std::derived_from<T, Callback>;

template <typename T>
concept HasName = requires {
  typename std::integral_constant<size_t, std::string_view(T::name()).size()>;
};

template <typename T>
concept HasConstructor =
    std::constructible_from<T, const Options&, const Context&> ||
    std::constructible_from<T, const Options&> || std::default_initializable<T>;

}  // namespace detail

/// A class that can be a plugin.
template <typename T>
concept PluginClass =
    detail::HasBehaviour<T> && detail::HasName<T> && detail::HasConstructor<T>;

namespace detail {

/// What a plugin's library hands to the host. Frozen.
struct Entry {
  Plugin* (*create)(const Options&, const Context&);
  OptionTable (*option_table)();
  std::string_view help;
};

/// What the host can know of a class without constructing it, beyond its Entry.
/// Plugins of the first release have none. Frozen.
struct Traits {
  std::string_view example_options;
  bool is_supervised = false;
};

/// Fails to compile with one line that says what the class lacks.
template <typename T>
consteval bool check_plugin_class() {
  if constexpr (!HasBehaviour<T>) {
    static_assert(HasBehaviour<T>,
                  "a plugin must derive publicly from levin::Regularizer, "
                  "Loss, Metric, Callback, Logger, UpdateRule or LrCurve");
  } else if constexpr (!HasName<T>) {
    static_assert(
        HasName<T>,
        "a plugin needs a public `static constexpr std::string_view name()`");
  } else if constexpr (IsRuleOrCurve<T> && std::is_abstract_v<T>) {
    static_assert(!std::is_abstract_v<T>,
                  "an optimizer must override update(), and a scheduler lr(), "
                  "with the base's signature");
  } else if constexpr (IsRuleOrCurve<T> &&
                       std::constructible_from<T, const Options&,
                                               const Context&>) {
    static_assert(!IsRuleOrCurve<T>,
                  "the constructor of an optimizer or a scheduler takes "
                  "(const levin::Options&), without a Context");
  } else if constexpr (std::is_abstract_v<T>) {
    static_assert(!std::is_abstract_v<T>,
                  "a plugin must override compute(), or sum() if it is a "
                  "supervised loss, and a metric also "
                  "update() and reset(), with the base's signature");
  } else if constexpr (!HasConstructor<T>) {
    static_assert(
        HasConstructor<T>,
        "a plugin needs a public constructor from (const levin::Options&) or "
        "(const levin::Options&, const levin::Context&)");
  } else {
    static_assert(
        is_plugin_name(T::name()),
        "a plugin's name must be 1 to 63 letters, digits and underscores");
  }
  return PluginClass<T>;
}

template <typename T>
Plugin* create_plugin(const Options& options, const Context& context) {
  if constexpr (std::constructible_from<T, const Options&, const Context&>) {
    return new T(options, context);
  } else if constexpr (std::constructible_from<T, const Options&>) {
    return new T(options);
  } else {
    return new T();
  }
}

template <typename T>
OptionTable option_table_of() {
  if constexpr (requires { T::option_table(); }) {
    return T::option_table();
  } else {
    return {};
  }
}

template <typename T>
constexpr Entry entry_of() {
  Entry entry{};
  if constexpr (PluginClass<T>) {
    entry.create = &create_plugin<T>;
    entry.option_table = &option_table_of<T>;
    if constexpr (requires { T::help(); }) {
      entry.help = T::help();
    }
  }
  return entry;
}

template <typename T>
constexpr Traits traits_of() {
  Traits traits{.example_options = {},
                .is_supervised = std::derived_from<T, SupervisedLoss>};
  if constexpr (requires { T::example_options(); }) {
    traits.example_options = T::example_options();
  }
  return traits;
}

template <typename T>
consteval Record record_of(std::string_view entry_symbol) {
  if constexpr (check_plugin_class<T>()) {
    return make_record(T::kKind, T::name(), entry_symbol);
  } else {
    return {};
  }
}

}  // namespace detail
}  // namespace levin

/// Exports a class as a plugin. Use it once for each class, outside any
/// namespace. Being exported keeps the record through --gc-sections, and being
/// loaded keeps it through strip. An Entry cannot grow, so what came later has
/// a symbol of its own.
#define LEVIN_PLUGIN(Class)                                            \
  extern "C" {                                                         \
  LEVIN_API extern const ::levin::detail::Entry levin_entry_##Class;   \
  LEVIN_API extern const ::levin::detail::Record levin_record_##Class; \
  const ::levin::detail::Entry levin_entry_##Class =                   \
      ::levin::detail::entry_of<Class>();                              \
  LEVIN_API extern const ::levin::detail::Traits levin_traits_##Class; \
  const ::levin::detail::Traits levin_traits_##Class =                 \
      ::levin::detail::traits_of<Class>();                             \
  __attribute__((used, section(LEVIN_RECORD_SECTION)))                 \
  const ::levin::detail::Record levin_record_##Class =                 \
      ::levin::detail::record_of<Class>("levin_entry_" #Class);        \
  }
