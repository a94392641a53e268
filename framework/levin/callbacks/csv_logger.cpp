#include <algorithm>
#include <chrono>
#include <utility>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/io/metrics_csv.h>
#include <levin/io/text_log.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

using Clock = std::chrono::steady_clock;

/// Appends each row at once. Only a row with a new name may wait, since it
/// needs the whole file to be written again.
class MetricsFile {
 public:
  MetricsFile() = default;
  MetricsFile(const MetricsFile&) = delete;
  MetricsFile& operator=(const MetricsFile&) = delete;

  // A Stepper may end without a hook.
  ~MetricsFile() {
    try {
      flush();
    } catch (const std::exception& error) {
      warn(error.what());
    }
  }

  void add(const fs::path& path, CsvRow row) {
    follow(path);
    if (file_ && waiting_.empty() && has_columns_for(row)) {
      append(row);
      return;
    }
    waiting_.push_back(std::move(row));
    if (!file_ || file_->size() < kSmallFile || Clock::now() >= next_rewrite_) {
      rewrite();
    }
  }

  /// Takes up a file that is there already.
  void open(const fs::path& path) {
    follow(path);
    rewrite();
  }

  void flush() {
    if (!waiting_.empty()) {
      rewrite();
    }
  }

  /// Returns how many rows are safely on the disk.
  int64_t sync() {
    try {
      flush();
    } catch (const WriteError&) {
      return log_.rows;  // a checkpoint matters more. The next write tells.
    }
    if (file_) {
      file_->sync();
    }
    return log_.rows;
  }

  /// A resumed fit logs the rows after its checkpoint again.
  void go_back_to(int64_t rows) {
    flush();
    rows_to_keep_ = rows;
    file_.reset();
  }

 private:
  static constexpr uint64_t kSmallFile = 1 << 16;

  /// The folder may have been moved, or the file deleted, replaced or edited.
  void follow(const fs::path& path) {
    path_ = path;
    if (file_ && (!file_->is_at(path) || file_->size() != bytes_)) {
      file_.reset();
    }
  }

  bool has_columns_for(const CsvRow& row) const {
    return std::ranges::all_of(row, [&](const auto& cell) {
      return std::ranges::binary_search(log_.columns, cell.first);
    });
  }

  void append(const CsvRow& row) {
    try {
      file_->write(row_line(log_.columns, row));
      ++log_.rows;
      bytes_ = file_->size();
    } catch (const WriteError&) {
      file_.reset();  // it may end in half a row
      throw;
    }
  }

  void rewrite() {
    const auto start = Clock::now();
    file_.reset();
    log_ = rewrite_log(path_, rows_to_keep_, waiting_);
    rows_to_keep_.reset();
    waiting_.clear();
    bytes_ = file_.emplace(path_, File::Mode::kAppend).size();

    // So rewriting takes at most a tenth of a run's time.
    next_rewrite_ = Clock::now() + (10 * (Clock::now() - start));
  }

  fs::path path_;
  std::optional<File> file_;
  uint64_t bytes_ = 0;  // after the latest write
  RewrittenLog log_;
  std::optional<int64_t> rows_to_keep_;
  std::vector<CsvRow> waiting_;
  Clock::time_point next_rewrite_;
};

class CsvLogger final : public Logger {
 public:
  static constexpr std::string_view name() { return "csv"; }
  static constexpr std::string_view help() {
    return "Writes values to metrics.csv and texts to texts.jsonl, in the "
           "run's folder.";
  }

  void on_log(Run& run, int64_t step, const Results& values) override {
    CsvRow row = {{"step", std::to_string(step)}};
    for (const auto& [name, value] : values) {
      row[name] = fmt::format("{}", value);
    }
    file_->add(run.log_dir() / "metrics.csv", std::move(row));
  }

  void on_log_text(Run& run, int64_t step, std::string_view name,
                   std::string_view text) override {
    texts_->add(run.log_dir() / kTextsFile, {.stage = run.stage(),
                                             .epoch = run.current_epoch(),
                                             .step = step,
                                             .name = name,
                                             .text = text});
  }

  // The rows must be counted before a checkpoint can save their number.
  void on_train_start(Run& run) override {
    if (run.group().rank() == 0 && fs::exists(run.log_dir() / "metrics.csv")) {
      file_->open(run.log_dir() / "metrics.csv");
    }
    if (run.group().rank() == 0 && fs::exists(run.log_dir() / kTextsFile)) {
      texts_->open(run.log_dir() / kTextsFile);
    }
  }

  void teardown(Run& /*run*/) override { file_->flush(); }

  void save(StateDict& state) const override {
    state.set_integer("rows", file_->sync());
    if (const int64_t lines = texts_->sync(); lines > 0) {
      state.set_integer("texts", lines);
    }
  }

  void load(const StateDict& state) override {
    loaded_ = {.rows = state.integer("rows"),
               .texts = state.contains("texts") ? state.integer("texts") : 0};
  }

  // An evaluation of a restored checkpoint must not cut the logs back.
  void on_load_checkpoint(Run& run, const StateDict& /*extra*/) override {
    const auto counts = std::exchange(loaded_, std::nullopt);
    if (counts && run.stage() == Stage::kFit) {
      file_->go_back_to(counts->rows);
      texts_->go_back_to(counts->texts);
    }
  }

 private:
  static constexpr const char* kTextsFile = "texts.jsonl";

  struct Counts {
    int64_t rows;
    int64_t texts;
  };

  std::unique_ptr<MetricsFile> file_ = std::make_unique<MetricsFile>();
  std::unique_ptr<TextLog> texts_ = std::make_unique<TextLog>();
  std::optional<Counts> loaded_;
};

}  // namespace

void add_csv_logger(Registry& registry) {
  registry.add<CsvLogger>();
}

}  // namespace levin::detail
