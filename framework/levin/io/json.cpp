#include <cmath>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/io/json.h>

namespace levin::detail {
namespace {

std::string dumped(const Json& json, int indent) {
  return json.dump(indent, ' ', /*ensure_ascii=*/false,
                   Json::error_handler_t::replace);
}

}  // namespace

Json parse_shallow_json(std::string_view text) {
  return Json::parse(
      text, [](int depth, Json::parse_event_t /*event*/, Json& /*value*/) {
        constexpr int kDeepest = 200;
        if (depth > kDeepest) {
          throw Error(fmt::format("its JSON is nested more than {} levels deep",
                                  kDeepest));
        }
        return true;
      });
}

void append_member(Json& object, std::string key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(std::move(key),
                                                 std::move(value));
}

Json json_number(double value) {
  constexpr double kLargestExactInteger = 9e15;
  if (!std::isfinite(value)) {
    return std::isnan(value) ? "nan" : fmt::format("{}", value);
  }
  if (std::trunc(value) == value && std::abs(value) < kLargestExactInteger) {
    return static_cast<int64_t>(value);
  }
  return value;
}

std::string indented_json(const Json& json) {
  return dumped(json, 2);
}

// The library's own one-line form has no space after a colon or a comma.
std::string one_line_json(const Json& json) {
  std::string line;
  for (const char letter : dumped(json, 0)) {
    if (letter != '\n') {
      line += letter;
    } else if (line.ends_with(',')) {
      line += ' ';
    }
  }
  return line;
}

std::string json_object(const std::map<std::string, std::string>& members) {
  return one_line_json(members);
}

}  // namespace levin::detail
