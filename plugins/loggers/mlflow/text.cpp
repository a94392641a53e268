#include "text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

namespace mlflow {
namespace {

constexpr size_t kLongestName = 250;
constexpr size_t kLongestParam = 6000;

/// FNV-1a. A resumed run must arrive at the same names, on any machine.
std::string stable_hash(std::string_view text) {
  uint32_t hash = 2166136261;
  for (const unsigned char byte : text) {
    hash = (hash ^ byte) * 16777619;
  }
  std::array<char, 8> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), hash, 16).ptr};
}

bool is_continuation(char byte) {
  return (static_cast<unsigned char>(byte) & 0xC0) == 0x80;
}

// MLflow takes what its Python counts as letters and digits. One wrong guess
// would cost a whole batch, so these are only ranges that every version has.
bool is_accepted(std::string_view character) {
  struct Span {
    std::string_view first;
    std::string_view last;
  };
  constexpr auto kSpans = std::to_array<Span>({
      {" ", " "},
      {"-", ":"},  // with the point, the slash and the digits
      {"A", "Z"},
      {"_", "_"},
      {"a", "z"},
      {"\u00C0", "\u00D6"},  // Latin
      {"\u00D8", "\u00F6"},
      {"\u00F8", "\u024F"},
      {"\u0391", "\u03A1"},  // Greek
      {"\u03A3", "\u03F5"},
      {"\u0400", "\u0481"},  // Cyrillic
      {"\u3041", "\u3096"},  // Hiragana
      {"\u30A1", "\u30FA"},  // Katakana
      {"\u4E00", "\u9FA5"},  // Han
      {"\uAC00", "\uD7A3"},  // Hangul
  });

  // UTF-8 sorts as its code points do.
  return std::ranges::any_of(kSpans, [&](const Span& span) {
    return character.size() == span.first.size() && character >= span.first &&
           character <= span.last;
  });
}

std::string with_accepted_characters(std::string_view name) {
  std::string result;
  for (size_t start = 0, end = 0; start < name.size(); start = end) {
    for (++end; end < name.size() && is_continuation(name[end]); ++end) {
    }
    const std::string_view character = name.substr(start, end - start);
    result += is_accepted(character) ? character : "_";
  }
  return result;
}

/// A server may keep a name as a path, so it must be a plain relative one.
std::string as_plain_path(std::string_view name) {
  std::string result;
  for (size_t start = 0, end = 0; start <= name.size(); start = end + 1) {
    end = std::min(name.find('/', start), name.size());
    const std::string_view part = name.substr(start, end - start);
    const bool is_refused = part.empty() || part == "." || part == ".." ||
                            (start == 0 && part.starts_with(".."));
    result.append(start == 0 ? "" : "/");
    result.append(is_refused ? "_" : "").append(part);
  }
  return result;
}

std::string param_text(const levin::Options& value) {
  using enum levin::Options::Type;
  if (value.type() == kString) {
    return value.as<std::string>();
  }
  if (value.type() != kList) {
    return value.to_json();
  }
  std::string items;
  for (const levin::Options& item : value.items()) {
    items.append(items.empty() ? "" : ", ");
    items.append(item.type() == kList ? param_text(item) : item.to_json());
  }
  return "[" + items + "]";
}

void add_params(Pairs& params, const std::string& path,
                const levin::Options& value) {
  using enum levin::Options::Type;
  const auto is_object = [](const levin::Options& item) {
    return item.type() == kObject;
  };

  const std::string prefix = path.empty() ? "" : path + ".";
  if (is_object(value)) {
    for (const std::string& key : value.keys()) {
      add_params(params, prefix + key, value[key]);
    }
  } else if (value.type() == kList &&
             std::ranges::any_of(value.items(), is_object)) {
    for (size_t index = 0; const levin::Options& item : value.items()) {
      add_params(params, prefix + std::to_string(index++), item);
    }
  } else {
    params[accepted_name(path)] = first_bytes(param_text(value), kLongestParam);
  }
}

}  // namespace

std::string accepted_name(std::string_view name) {
  std::string plain = as_plain_path(with_accepted_characters(name));
  if (plain == name && plain.size() <= kLongestName) {
    return plain;
  }
  const std::string suffix = "-" + stable_hash(name);
  return first_bytes(plain, kLongestName - suffix.size()) + suffix;
}

std::string first_bytes(std::string_view text, size_t count) {
  while (count > 0 && count < text.size() && is_continuation(text[count])) {
    --count;
  }
  return std::string(text.substr(0, count));
}

Pairs params_of(const levin::Options& config) {
  // Going through JSON brings in the defaults that were taken.
  Pairs params;
  add_params(params, "", levin::Options::parse(config.to_json()));
  return params;
}

std::string decimal(double value) {
  std::array<char, 32> digits{};
  return {digits.data(),
          std::to_chars(digits.begin(), digits.end(), value).ptr};
}

}  // namespace mlflow
