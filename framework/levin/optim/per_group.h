#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

/// A scheduler's option that is one number for all its parameter groups, or a
/// list with a number for each.
class PerGroup {
 public:
  /// Without a fallback, the option is required.
  PerGroup(const Options& options, std::string_view key,
           std::optional<double> fallback);

  /// The number of groups depends on the model, so a list's length is only
  /// checked here.
  double at(size_t group, size_t group_count) const;

 private:
  Options place_;
  std::vector<double> values_;
};

}  // namespace levin::detail
