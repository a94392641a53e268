// Splits CSV text into rows of cells.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

struct CsvRecord {
  int64_t line;
  size_t width;  // its number of cells
  size_t first_mark;
};

/// The cells of a CSV text, unquoted and trimmed. They take the place of the
/// text, so that a large file needs little more memory than its size.
class LEVIN_API CsvCells {
 public:
  /// Skips blank rows, except for a lone `""`, which is how a one-column table
  /// writes an empty cell. `file` is used in error messages.
  CsvCells(std::string text, char delimiter, std::string_view file);

  /// Only the first rows of a text.
  static CsvCells sample(std::string_view text, char delimiter, size_t rows);

  /// Finds the cells of one row, fastest from left to right.
  class Cursor {
   public:
    Cursor(const CsvCells& cells, const CsvRecord& row)
        : text_(cells.text_.data()),
          marks_(&cells.marks_[row.first_mark]),
          next_(text_ + *marks_) {}

    std::string_view operator[](size_t column) {
      if (column < next_column_ || column - next_column_ >= kCellsPerMark) {
        next_column_ = column - (column % kCellsPerMark);
        next_ = text_ + marks_[column / kCellsPerMark];
      }
      std::string_view cell;
      for (; next_column_ <= column; ++next_column_) {
        const char* begin = next_;
        while (*next_++ != '\0') {
        }
        cell = {begin, next_ - 1};
      }
      return cell;
    }

   private:
    const char* text_;
    const size_t* marks_;
    const char* next_;
    size_t next_column_ = 0;
  };

  /// The row's cells, or only its first `most`.
  std::vector<std::string_view> of(const CsvRecord& row,
                                   size_t most = SIZE_MAX) const;
  bool is_blank(const CsvRecord& row) const;

  /// The most common number of cells in a row. A tie goes to the larger number.
  size_t usual_width() const;

  std::vector<CsvRecord> rows;

 private:
  static constexpr size_t kCellsPerMark = 16;

  CsvCells() = default;
  void scan(std::string_view source, char delimiter, std::string_view file,
            size_t most_rows);

  std::string text_;  // each cell ends with a NUL

  /// Where in it every kCellsPerMark-th cell of each row starts.
  std::vector<size_t> marks_;
};

/// The delimiter that splits the first rows most evenly.
char guess_delimiter(std::string_view text);

}  // namespace levin::detail
