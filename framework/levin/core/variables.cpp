#include <charconv>
#include <cstdlib>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/variables.h>

namespace levin::detail {

std::optional<std::string> variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr || *value == '\0' ? std::nullopt
                                            : std::optional<std::string>(value);
}

std::optional<int> integer_variable(const char* name, int low, int high) {
  const auto text = variable(name);
  if (!text) {
    return std::nullopt;
  }
  int value = 0;
  const char* end = text->data() + text->size();
  const auto result = std::from_chars(text->data(), end, value);
  if (result.ec != std::errc() || result.ptr != end || value < low ||
      value > high) {
    throw Error(fmt::format(
        "the environment variable {} is \"{}\", expected a whole number from "
        "{} to {}",
        name, *text, low, high));
  }
  return value;
}

}  // namespace levin::detail
