#include <unordered_set>

#include <fmt/format.h>
#include <fnmatch.h>

#include <levin/core/pattern.h>
#include <levin/support/text.h>

namespace levin {

NamedTensors select_by_name(const NamedTensors& tensors,
                            const Options& patterns) {
  const bool is_list = patterns.type() == Options::Type::kList;
  std::unordered_set<std::string> matched;

  for (const auto& entry : is_list ? patterns.items() : std::vector{patterns}) {
    const auto pattern = entry.as<std::string>();
    bool found = false;
    for (const auto& item : tensors) {
      if (::fnmatch(pattern.c_str(), item.key().c_str(), 0) == 0) {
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
