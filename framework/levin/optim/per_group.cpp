#include <fmt/format.h>

#include <levin/optim/per_group.h>

namespace levin::detail {

PerGroup PerGroupReader::read(const Options& options, std::string_view key,
                              std::optional<double> fallback) {
  constexpr auto kRange = Range::at_least(0);
  const Options value = options[key];
  if (value.type() == Options::Type::kList) {
    lists_.push_back(value);
    return {value.as<std::vector<double>>(kRange)};
  }
  return {{fallback ? options.get(key, *fallback, kRange)
                    : value.as<double>(kRange)}};
}

void PerGroupReader::check_lengths(size_t groups) const {
  for (const Options& list : lists_) {
    if (const size_t length = list.items().size(); length != groups) {
      list.fail(fmt::format(
          "expected a number for each of the {} parameter groups, found {}",
          groups, length));
    }
  }
}

}  // namespace levin::detail
