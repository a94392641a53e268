// Numbers as spreadsheets write them.
#pragma once

#include <optional>
#include <string_view>

namespace levin::detail {

/// Reads "1,234.5" if `decimal` is '.', and "1.234,5" if it is ','. Thousands
/// separators are accepted only between groups of three digits.
std::optional<double> parse_number(std::string_view cell, char decimal);

/// Whether a cell is a number with either decimal mark.
bool is_number(std::string_view cell);

/// Whether a cell is empty or says that there is no value: NA, NaN, null.
bool is_missing_value(std::string_view cell);

/// Like is_missing_value, but it also knows spellings such as "?" and "None",
/// which among labels may be the name of a class.
bool is_missing_number(std::string_view cell);

/// Reads "True" and "False", in any case.
std::optional<bool> parse_boolean(std::string_view cell);

}  // namespace levin::detail
