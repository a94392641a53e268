#include <fmt/format.h>

#include <levin/optim/per_group.h>

namespace levin::detail {

PerGroup::PerGroup(const Options& options, std::string_view key,
                   std::optional<double> fallback)
    : place_(options[key]) {
  constexpr auto kRange = Range::at_least(0);
  if (place_.type() == Options::Type::kList) {
    values_ = place_.as<std::vector<double>>(kRange);
  } else {
    values_ = {fallback ? options.get(key, *fallback, kRange)
                        : place_.as<double>(kRange)};
  }
}

double PerGroup::at(size_t group, size_t group_count) const {
  if (place_.type() != Options::Type::kList) {
    return values_.front();
  }
  if (values_.size() != group_count) {
    place_.fail(fmt::format(
        "expected a number for each of the {} parameter groups, found {}",
        group_count, values_.size()));
  }
  return values_[group];
}

}  // namespace levin::detail
