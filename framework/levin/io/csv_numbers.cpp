#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include <levin/io/csv_numbers.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

template <typename Number>
std::optional<Number> parse_all(std::string_view text) {
  Number value = 0;
  const char* begin = std::to_address(text.begin());
  const char* end = begin + text.size();
  const auto result = std::from_chars(begin, end, value);
  return result.ec == std::errc() && result.ptr == end ? std::optional(value)
                                                       : std::nullopt;
}

void replace_all(std::string& text, std::string_view from, char to) {
  for (size_t at = text.find(from); at != std::string::npos;
       at = text.find(from, at + 1)) {
    text.replace(at, from.size(), 1, to);
  }
}

/// Removes the thousands separators from text such as "12,345,678". Returns
/// false if they are misplaced.
bool remove_grouping(std::string& digits, std::string_view marks) {
  const size_t first = digits.find_first_of(marks);
  if (first == std::string::npos) {
    return true;
  }
  if (first == 0 || first > 3 || digits[0] == '0' ||
      (digits.size() - first) % 4 != 0) {
    return false;
  }

  const char mark = digits[first];
  for (size_t at = first; at < digits.size(); ++at) {
    if ((digits[at] == mark) != ((at - first) % 4 == 0)) {
      return false;
    }
  }
  std::erase(digits, mark);
  return true;
}

}  // namespace

std::optional<double> parse_number(std::string_view cell, char decimal) {
  constexpr size_t kLongestNumber = 400;
  if (cell.size() > kLongestNumber) {
    return std::nullopt;
  }

  // Most cells need none of the work below.
  if (const auto whole = parse_all<uint32_t>(cell)) {
    return *whole;
  }
  if (const auto plain = parse_all<double>(cell); plain && decimal == '.') {
    return plain;
  }

  std::string text(cell);
  replace_all(text, "\xE2\x88\x92", '-');  // the typographic minus
  replace_all(text, "\xC2\xA0", ' ');      // no-break spaces, wide and narrow
  replace_all(text, "\xE2\x80\xAF", ' ');

  const size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t end_of_whole =
      std::min({text.find(decimal), text.find_first_of("eE"), text.size()});
  std::string plain = text.substr(sign, end_of_whole - sign);
  if (!remove_grouping(plain, decimal == '.' ? ", '" : ". '")) {
    return std::nullopt;
  }

  std::string rest = text.substr(end_of_whole);
  if (decimal != '.' && rest.find('.') != std::string::npos) {
    return std::nullopt;
  }
  std::ranges::replace(rest, decimal, '.');
  plain += rest;

  const auto value = parse_all<double>(plain);
  if (!value || plain.starts_with('-')) {
    return std::nullopt;
  }
  return text.starts_with('-') ? -*value : *value;
}

bool is_number(std::string_view cell) {
  return parse_number(cell, '.') || parse_number(cell, ',');
}

bool is_missing_value(std::string_view cell) {
  constexpr std::array<std::string_view, 8> kSpellings = {
      "", "na", "n/a", "#n/a", "nan", "+nan", "-nan", "null"};
  return cell.size() <= 4 &&
         std::ranges::find(kSpellings, lowercase(cell)) != kSpellings.end();
}

bool is_missing_number(std::string_view cell) {
  constexpr std::array<std::string_view, 6> kSpellings = {
      "?", "None", "none", "<NA>", "#NA", "\\N"};
  return is_missing_value(cell) ||
         std::ranges::find(kSpellings, cell) != kSpellings.end();
}

std::optional<bool> parse_boolean(std::string_view cell) {
  const std::string word = lowercase(cell);
  if (word != "true" && word != "false") {
    return std::nullopt;
  }
  return word == "true";
}

}  // namespace levin::detail
