#include <algorithm>
#include <unordered_set>

#include <fmt/format.h>
#include <fnmatch.h>

#include <levin/core/error.h>
#include <levin/core/pattern.h>
#include <levin/support/name_patterns.h>

namespace levin {

bool detail::matches(const std::string& name, const std::string& pattern) {
  return ::fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool detail::matches_any(const std::string& name, const Names& patterns) {
  return std::ranges::any_of(
      patterns, [&](const auto& pattern) { return matches(name, pattern); });
}

void detail::check_patterns(const Names& patterns, const Names& names,
                            std::string_view place, std::string_view what) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(
            names, [&](const auto& name) { return matches(name, pattern); })) {
      throw Error(fmt::format("{}: \"{}\" matches no {}. There are: {}", place,
                              pattern, what, quoted_list(names)));
    }
  }
}

NamedTensors select_by_name(const NamedTensors& tensors,
                            const Options& patterns) {
  const bool is_list = patterns.type() == Options::Type::kList;
  std::unordered_set<std::string> matched;

  for (const auto& entry : is_list ? patterns.items() : std::vector{patterns}) {
    const auto pattern = entry.as<std::string>();
    bool found = false;
    for (const auto& item : tensors) {
      if (detail::matches(item.key(), pattern)) {
        matched.insert(item.key());
        found = true;
      }
    }
    if (!found) {
      entry.fail(fmt::format("\"{}\" matches no parameter. There are: {}",
                             pattern, detail::quoted_list(tensors.keys())));
    }
  }
  if (matched.empty()) {
    patterns.fail("expected at least one pattern, found an empty list");
  }

  NamedTensors selected;
  for (const auto& item : tensors) {
    if (matched.contains(item.key())) {
      selected.insert(item.key(), item.value());
    }
  }
  return selected;
}

}  // namespace levin
