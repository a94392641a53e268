#include <array>
#include <chrono>
#include <iostream>
#include <map>

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <levin/callbacks/builtin.h>
#include <levin/callbacks/status_line.h>
#include <levin/support/env.h>
#include <levin/support/table.h>

namespace levin::detail {
namespace {

/// One short of the width, since a full line would wrap on some terminals.
size_t usable_columns() {
  winsize size{};
  const bool is_known =
      ::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return (is_known ? size.ws_col : 80) - 1;
}

/// A table with each training value beside the validation value of the same
/// name. Details such as train_l2/weight are left to the log.
std::string results_table(const Results& results) {
  TableRows rows = {{"", "train", "val"}};
  for (const auto& [name, value] : results) {
    if (name.find('/') != std::string::npos &&
        name.find("/dataloader") == std::string::npos) {
      continue;
    }
    const bool is_val = name.starts_with("val_");
    const auto base = is_val || name.starts_with("train_")
                          ? name.substr(name.find('_') + 1)
                          : name;
    auto row = std::ranges::find_if(
        rows, [&](const auto& cells) { return cells[0] == base; });
    if (row == rows.end()) {
      row = rows.insert(row, {base, "", ""});
    }
    (*row)[is_val ? 2 : 1] = fmt::format("{:.4g}", value);
  }
  return rows.size() > 1 ? "\n" + format_table(rows, 1) + "\n" : "";
}

/// Draws on standard error. On a terminal it redraws one line; anywhere else it
/// writes a plain line now and then.
class ProgressBar final : public Callback {
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

 public:
  void on_train_batch_start(Run& run, const Batch& /*batch*/) override {
    if (!training_.is_open) {
      const auto epochs = run.max_epochs();
      training_.open(run,
                     fmt::format("Epoch {}{}", run.current_epoch() + 1,
                                 epochs ? fmt::format("/{}", *epochs) : ""));
    }
  }

  void on_train_batch_end(Run& run, const Step& /*step*/,
                          const Batch& /*batch*/) override {
    // Reading the loss on a GPU means waiting, so there it is only read to
    // draw.
    const at::Tensor& total = run.report().total();
    const bool is_due = training_.advance(run, interval());
    if (is_live_ && total.defined() && (is_due || total.is_cpu())) {
      curve_.add(run.report().loss_total());
    }
    if (is_due) {
      draw(training_status(run), /*stays=*/false);
    }
  }

  void on_train_epoch_end(Run& run) override {
    if (std::exchange(training_.is_open, false)) {
      draw(training_status(run), /*stays=*/true);
    }
  }

  void on_train_end(Run& run) override {
    on_train_epoch_end(run);
    if (is_live_) {
      std::cerr << results_table(run.results());
    }
  }

  void on_validation_batch_end(Run& run, const Step& /*step*/,
                               const Batch& /*batch*/) override {
    count_evaluation(run,
                     run.sanity_checking() ? "Sanity check" : "Validation");
  }

  void on_test_batch_end(Run& run, const Step& /*step*/,
                         const Batch& /*batch*/) override {
    count_evaluation(run, "Test");
  }

  void on_predict_batch_end(Run& run, const Step& /*step*/,
                            const Batch& /*batch*/) override {
    count_evaluation(run, "Predict");
  }

  void on_validation_end(Run& /*run*/) override { clear(); }
  void on_test_end(Run& /*run*/) override { clear(); }
  void on_predict_end(Run& /*run*/) override { clear(); }
  void on_exception(Run& /*run*/, const std::exception& /*error*/) override {
    clear();
  }

 private:
  struct Loop {
    Status status;
    bool is_open = false;
    int64_t first_batch = 0;  // not 0 after a resume
    Clock::time_point opened_at;
    Clock::time_point drawn_at;

    void open(const Run& run, std::string title) {
      status = {.title = std::move(title), .total = run.batch_count()};
      is_open = true;
      first_batch = run.batch_index();
      opened_at = drawn_at = Clock::now();
    }

    /// Counts a batch, and returns whether it is time to draw.
    bool advance(const Run& run, Seconds interval) {
      const auto now = Clock::now();
      status.done = run.batch_index() + 1;
      status.rate = static_cast<double>(status.done - first_batch) /
                    Seconds(now - opened_at).count();
      const bool is_due = now - drawn_at >= interval;
      drawn_at = is_due ? now : drawn_at;
      return is_due;
    }
  };

  Seconds interval() const { return Seconds(is_live_ ? 0.1 : 30); }

  Status training_status(const Run& run) const {
    Status status = training_.status;
    status.curve = curve_.text();
    const char* loss =
        run.metric("train_loss") ? "train_loss" : "train_total_loss";
    for (const char* name : {loss, "val_loss"}) {
      if (const auto value = run.metric(name)) {
        status.values.set(name, *value);
      }
    }
    status.values.update(run.progress_bar_metrics());
    return status;
  }

  void count_evaluation(const Run& run, const char* title) {
    if (run.batch_index() == 0) {
      evaluation_.open(run, title);
      evaluation_.first_batch = 1;  // the clock starts after it
    } else if (evaluation_.advance(run, interval())) {
      draw(evaluation_.status, /*stays=*/false);
    }
  }

  void draw(const Status& status, bool stays) const {
    if (!is_live_) {
      std::cerr << plain_line(status) + "\n";
      return;
    }
    // The cursor returns to the start, so a warning writes over the line.
    std::cerr << fmt::format("\r{}\x1b[K{}",
                             live_line(status, usable_columns(), has_colour_),
                             stays ? "\n" : "\r");
  }

  void clear() const {
    if (is_live_) {
      std::cerr << "\r\x1b[K";
    }
  }

  bool is_live_ =
      ::isatty(STDERR_FILENO) != 0 && env_variable("TERM") != "dumb";
  bool has_colour_ = !env_variable("NO_COLOR");
  Loop training_;
  Loop evaluation_;
  Sparkline curve_;
};

}  // namespace

std::shared_ptr<Callback> make_progress_bar() {
  return std::make_shared<ProgressBar>();
}

}  // namespace levin::detail
