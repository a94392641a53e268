#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/io/metrics_csv.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

/// Writes each row at once, and keeps none in memory.
class CsvLogger final : public Callback {
 public:
  void on_log(Run& run, int64_t step, const Results& values) override {
    CsvRow row = {{"step", std::to_string(step)}};
    for (const auto& [name, value] : values) {
      row[name] = fmt::format("{}", value);
    }

    const bool has_new_column = std::ranges::any_of(row, [&](const auto& cell) {
      return !std::ranges::binary_search(columns_, cell.first);
    });
    if (!file_ || has_new_column) {
      rewrite(run.log_dir() / "metrics.csv", row);
    }
    file_->write(row_line(columns_, row));
    ++row_count_;
  }

  // Brings the file and row_count_ up to date before a checkpoint can save the
  // count.
  void on_train_start(Run& run) override {
    if (run.group().rank() == 0 && fs::exists(run.log_dir() / "metrics.csv")) {
      rewrite(run.log_dir() / "metrics.csv", {});
    }
  }

  void save(StateDict& state) const override {
    if (file_) {
      file_->sync();
    }
    state.set_integer("rows", row_count_);
  }

  void load(const StateDict& state) override {
    rows_to_keep_ = state.integer("rows");
    file_.reset();
  }

 private:
  /// Rewrites the file with any new columns that `next` needs, and reopens it
  /// for appending.
  void rewrite(const fs::path& path, const CsvRow& next) {
    auto rows =
        fs::exists(path) ? read_metrics_csv(path).rows : std::vector<CsvRow>();

    // A resumed fit logs the rows after its checkpoint again, so the old ones
    // are dropped. Rows from a test are kept, because the test is not repeated.
    if (const auto kept = std::exchange(rows_to_keep_, std::nullopt);
        kept && *kept < std::ssize(rows)) {
      const auto is_of_fit = [](const CsvRow& row) {
        const auto first = row.lower_bound("test_");
        return first == row.end() || !first->first.starts_with("test_");
      };
      rows.erase(std::remove_if(rows.begin() + *kept, rows.end(), is_of_fit),
                 rows.end());
    }

    std::set<std::string> names = {"epoch", "step"};
    for (const auto& cell : next) {
      names.insert(cell.first);
    }
    for (const CsvRow& row : rows) {
      for (const auto& cell : row) {
        names.insert(cell.first);
      }
    }
    columns_.assign(names.begin(), names.end());

    std::string text = header_line(columns_);
    for (const CsvRow& row : rows) {
      text += row_line(columns_, row);
    }
    write_file(path, text);
    file_ = std::make_unique<File>(path, File::Mode::kAppend);
    row_count_ = std::ssize(rows);
  }

  std::unique_ptr<File> file_;
  std::vector<std::string> columns_;
  int64_t row_count_ = 0;
  std::optional<int64_t> rows_to_keep_;
};

}  // namespace

std::shared_ptr<Callback> make_csv_logger() {
  return std::make_shared<CsvLogger>();
}

}  // namespace levin::detail
