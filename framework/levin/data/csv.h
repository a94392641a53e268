#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// Options that are unset are inferred from the file. If the file is ambiguous,
/// reading fails with a message that names the option to set.
struct CsvOptions {
  std::optional<char> delimiter{};

  /// '.' or ','.
  std::optional<char> decimal{};

  /// If unset, the file must have a header, and a header that looks like data
  /// is an error. If false, the columns are named "0", "1" and so on.
  std::optional<bool> header{};

  /// The value that numbers() gives to an empty cell, NA, NaN or "?". If unset,
  /// such a cell is an error. labels() never uses this value.
  std::optional<double> missing{};
};

/// A column of class labels.
struct Labels {
  /// One int64 per row.
  at::Tensor codes;

  /// The text behind each code. Empty if the column held whole numbers.
  std::vector<std::string> classes;
};

class Table;

namespace detail {

/// What read_csv() does with the text of a file.
LEVIN_API Table parse_csv(std::string text, const std::string& file,
                          CsvOptions options);

}  // namespace detail

/// The cells of a CSV file. Only the columns that are asked for are converted,
/// and a cell that does not convert is an Error with its line and column.
class LEVIN_API Table {
 public:
  int64_t rows() const;
  const std::vector<std::string>& columns() const;

  /// A [rows, columns] matrix.
  at::Tensor numbers(const std::vector<std::string>& columns,
                     at::ScalarType type = at::kFloat) const;
  at::Tensor numbers_except(const std::vector<std::string>& columns,
                            at::ScalarType type = at::kFloat) const;

  /// Whole numbers stay as they are, and text is numbered in sorted order.
  /// Pass the training set's `classes` to give a test set the same codes.
  Labels labels(const std::string& column,
                const std::vector<std::string>& classes = {}) const;

 private:
  friend Table detail::parse_csv(std::string text, const std::string& file,
                                 CsvOptions options);
  struct Data;
  explicit Table(std::shared_ptr<const Data> data);

  std::shared_ptr<const Data> data_;
};

/// Reads CSV as programs and spreadsheets save it: with commas, semicolons,
/// tabs or bars, decimal commas, quotes, empty rows and a title on top.
LEVIN_API Table read_csv(const std::filesystem::path& path,
                         const CsvOptions& options = {});

}  // namespace levin
