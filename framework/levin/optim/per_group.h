// Scheduler options that are one number for all parameter groups, or a list
// with a number for each.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

struct PerGroup {
  std::vector<double> values;

  double operator[](size_t group) const {
    return values[values.size() == 1 ? 0 : group];
  }
};

/// Reads such options. The number of groups depends on the model, so the
/// lists' lengths are checked later.
class PerGroupReader {
 public:
  /// Without a fallback, the option is required.
  PerGroup read(const Options& options, std::string_view key,
                std::optional<double> fallback);

  void check_lengths(size_t groups) const;

 private:
  std::vector<Options> lists_;
};

}  // namespace levin::detail
