#include <charconv>

#include <c10/util/env.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/support/env.h>

namespace levin::detail {

std::optional<std::string> env_variable(const char* name) {
  auto value = c10::utils::get_env(name);
  return value == "" ? std::nullopt : value;
}

std::optional<int> integer_env_variable(const char* name, int low, int high) {
  const auto text = env_variable(name);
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
