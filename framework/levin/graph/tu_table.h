#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

namespace levin::detail {

/// One file of a TU data set: lines of numbers with commas between them. Row i
/// is line i + 1.
template <typename Number>
class TuTable {
 public:
  /// If `columns` is 0, the number of columns is taken from the first line.
  explicit TuTable(std::filesystem::path path, int64_t columns = 0);

  int64_t rows() const { return rows_; }
  int64_t columns() const { return columns_; }
  const std::vector<Number>& values() const { return values_; }

  /// Throws unless the file has `count` lines. `things` says what the lines
  /// stand for, and is used in the message.
  void expect_rows(int64_t count, std::string_view things) const;

  [[noreturn]] void fail(int64_t row, std::string_view problem) const;

 private:
  void read_line(std::string_view line);

  std::filesystem::path path_;
  int64_t rows_ = 0;
  int64_t columns_;
  std::vector<Number> values_;
};

extern template class TuTable<int64_t>;
extern template class TuTable<float>;

}  // namespace levin::detail
