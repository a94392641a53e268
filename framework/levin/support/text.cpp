#include <algorithm>
#include <cctype>
#include <numeric>

#include <fmt/format.h>

#include <levin/support/text.h>

namespace levin::detail {
namespace {

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});

  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replace = diagonal + (letter == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replace, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string quoted_list(const Names& names) {
  constexpr size_t kMostShown = 60;
  if (names.empty()) {
    return "none";
  }

  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMostShown); ++i) {
    list += fmt::format("{}\"{}\"", i == 0 ? "" : ", ", abridged(names[i]));
  }
  if (names.size() > kMostShown) {
    list += fmt::format(" and {} more", names.size() - kMostShown);
  }
  return list;
}

std::string did_you_mean(std::string_view wrong, const Names& names) {
  const std::string typed = lowercase(abridged(wrong));
  size_t best_distance = std::max<size_t>(typed.size() / 3, 1) + 1;
  if (typed.size() > 3) {
    best_distance = std::max<size_t>(best_distance, 3);  // swapped letters
  }

  const std::string* best = nullptr;
  for (const auto& name : names) {
    const size_t distance = edit_distance(typed, lowercase(abridged(name)));
    if (distance < best_distance) {
      best_distance = distance;
      best = &name;
    }
  }
  return best == nullptr ? "" : fmt::format(" Did you mean \"{}\"?", *best);
}

std::string no_such(std::string_view what, std::string_view wrong,
                    const Names& names) {
  return fmt::format("no {} \"{}\".{} There are: {}", what, abridged(wrong),
                     did_you_mean(wrong, names), quoted_list(names));
}

std::string abridged(std::string_view text) {
  constexpr size_t kLongest = 80;
  std::string shown;
  for (const char letter : text.substr(0, kLongest)) {
    if (static_cast<unsigned char>(letter) < 0x20) {
      shown += fmt::format("\\x{:02x}", static_cast<int>(letter));
    } else {
      shown += letter;
    }
  }
  return text.size() > kLongest ? shown + "..." : shown;
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') {
      letter = static_cast<char>(letter - 'A' + 'a');
    }
  }
  return lower;
}

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) {
    return {};
  }
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

}  // namespace levin::detail
