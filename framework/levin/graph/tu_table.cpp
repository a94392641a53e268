#include <charconv>
#include <cmath>
#include <optional>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/graph/tu_table.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

constexpr std::string_view kTuBlanks = " \t\r\n";

std::string_view without_tu_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kTuBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kTuBlanks) + 1);
}

/// Takes what comes before the next `separator` off the front of `text`.
std::string_view take_until(char separator, std::string_view& text) {
  const auto piece = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(piece.size() + 1, text.size()));
  return piece;
}

template <typename Number>
std::optional<Number> parse_tu_number(std::string_view cell) {
  if (cell.starts_with('+') && !cell.starts_with("+-")) {
    cell.remove_prefix(1);
  }
  // Floats are parsed as doubles, because from_chars rejects a value such as
  // 1e-60 that should simply round to 0.
  std::conditional_t<std::integral<Number>, Number, double> value{};
  const char* first = std::to_address(cell.begin());
  const auto [end, error] = std::from_chars(first, first + cell.size(), value);
  if (error != std::errc() || end != first + cell.size()) {
    return std::nullopt;
  }
  if constexpr (std::floating_point<Number>) {
    if (std::isfinite(value) &&
        std::abs(value) > std::numeric_limits<Number>::max()) {
      return std::nullopt;
    }
  }
  return static_cast<Number>(value);
}

}  // namespace

template <typename Number>
TuTable<Number>::TuTable(std::filesystem::path path, int64_t columns)
    : path_(std::move(path)), columns_(columns) {
  const std::string whole = read_text(path_);
  std::string_view text(whole.data(), whole.find_last_not_of(kTuBlanks) + 1);
  for (; !text.empty(); ++rows_) {
    read_line(take_until('\n', text));
  }
}

template <typename Number>
void TuTable<Number>::read_line(std::string_view line) {
  const int64_t cells = std::ranges::count(line, ',') + 1;
  if (columns_ == 0) {
    columns_ = cells;
  }
  if (cells != columns_) {
    fail(rows_,
         fmt::format("found {} values, expected {}",
                     without_tu_blanks(line).empty() ? 0 : cells, columns_));
  }

  for (int64_t column = 0; column < cells; ++column) {
    const auto cell = without_tu_blanks(take_until(',', line));
    const auto number = parse_tu_number<Number>(cell);
    if (!number) {
      fail(rows_,
           fmt::format("found {:?}, expected {}", abridged(cell),
                       std::integral<Number> ? "an integer"
                                             : "a number that float32 holds"));
    }
    values_.push_back(*number);
  }
}

template <typename Number>
void TuTable<Number>::expect_rows(int64_t count,
                                  std::string_view things) const {
  if (rows_ != count) {
    fail(std::min(rows_, count),
         fmt::format("the file has {} lines, expected one for each of the {} "
                     "{}",
                     rows_, count, things));
  }
}

template <typename Number>
void TuTable<Number>::fail(int64_t row, std::string_view problem) const {
  throw Error(fmt::format("{}:{}: {}", path_.string(), row + 1, problem));
}

template class TuTable<int64_t>;
template class TuTable<float>;

}  // namespace levin::detail
