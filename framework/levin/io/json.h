// Reading and writing JSON, with nlohmann's library.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <nlohmann/json_fwd.hpp>

#include <levin/core/api.h>

namespace levin::detail {

/// Objects keep their keys in the order in which they were added.
using Json = nlohmann::ordered_json;

/// Parses JSON that a program wrote. It refuses deep nesting, so that the
/// result can be walked and copied by recursion.
Json parse_shallow_json(std::string_view text);

/// Adds a key that the object does not have yet. operator[] would search all
/// earlier keys first, which takes quadratic time on a large object.
void append_member(Json& object, std::string key, Json value);

/// A whole number is written without a point. JSON has no spelling for NaN and
/// the infinities, so they become the strings "nan", "inf" and "-inf".
LEVIN_API Json json_number(double value);

/// These replace bytes that are not valid UTF-8 with U+FFFD.
LEVIN_API std::string indented_json(const Json& json);
LEVIN_API std::string one_line_json(const Json& json);

/// An object of strings, on one line.
std::string json_object(const std::map<std::string, std::string>& members);

}  // namespace levin::detail
