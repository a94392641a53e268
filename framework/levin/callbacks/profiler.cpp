#include <algorithm>
#include <chrono>
#include <iostream>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/support/file.h>
#include <levin/support/table.h>
#include <levin/train/run_view.h>

namespace levin::detail {
namespace {

/// Each hook ends one phase and begins the next, so the phases add up to the
/// whole fit.
class Profiler final : public Callback {
  using Clock = std::chrono::steady_clock;

 public:
  static constexpr std::string_view name() { return "profiler"; }
  static constexpr std::string_view help() {
    return "Prints where a fit's time went: data, forward, each plugin, "
           "backward, optimizer.";
  }

  static OptionTable option_table() {
    return {{"filename", "string", "",
             "Also writes the table here, in the run's folder."}};
  }

  explicit Profiler(const Options& options)
      : filename_(options.find<std::string>("filename")) {}

  void on_train_start(Run& run) override {
    dynamic_cast<RunView&>(run).time_kernels();
    phases_.clear();
    enter("data");
  }

  void on_train_epoch_start(Run& /*run*/) override { enter("data"); }
  void on_train_batch_start(Run& /*run*/, const Batch& /*batch*/) override {
    enter("forward");
  }

  void on_term_start(Run& /*run*/, std::string_view label,
                     double /*weight*/) override {
    enter(fmt::format("plugin {}", label));
  }

  // The start and end hooks of different terms interleave, since all losses are
  // updated before any term is computed. So a term's time comes from its
  // report.
  void on_term_end(Run& /*run*/, const TermReport& term) override {
    Phase& own = phase(fmt::format("plugin {}", term.label()));
    own.seconds += term.seconds();
    enter("metrics and logging");
  }

  void on_before_zero_grad(Run& /*run*/, Optimizer& /*optimizer*/) override {
    enter("backward");
  }
  void on_before_backward(Run& /*run*/, const at::Tensor& /*loss*/) override {
    enter("backward");
  }
  void on_after_backward(Run& /*run*/) override { enter("optimizer"); }

  void on_train_batch_end(Run& /*run*/, const Step& /*step*/,
                          const Batch& /*batch*/) override {
    ++batches_;
    enter("data");
  }

  void on_validation_start(Run& /*run*/) override { enter("validation"); }
  void on_validation_end(Run& /*run*/) override { enter("data"); }
  void on_save_checkpoint(Run& /*run*/, StateDict& /*extra*/) override {
    enter("checkpoints");
  }

  void on_train_end(Run& run) override {
    enter("data");
    if (run.group().rank() == 0) {
      const std::string table =
          report() + dynamic_cast<const RunView&>(run).compile_summary();
      std::cerr << table;
      if (filename_) {
        write_file(run.log_dir() / *filename_, table);
      }
    }
  }

 private:
  struct Phase {
    std::string name;
    double seconds = 0;
  };

  Phase& phase(std::string_view name) {
    const auto found = std::ranges::find(phases_, name, &Phase::name);
    return found != phases_.end()
               ? *found
               : phases_.emplace_back(Phase{.name = std::string(name)});
  }

  void enter(std::string_view next) {
    const auto now = Clock::now();
    if (!phases_.empty() && !current_.starts_with("plugin ")) {
      phase(current_).seconds +=
          std::chrono::duration<double>(now - since_).count();
    }
    current_ = phase(next).name;
    since_ = now;
  }

  std::string report() const {
    double total = 0;
    for (const Phase& phase : phases_) {
      total += phase.seconds;
    }
    TableRows rows = {{"Phase", "Seconds", "ms a batch", "Share"}};
    for (const auto& [name, seconds] : phases_) {
      rows.push_back(
          {name, fmt::format("{:.3f}", seconds),
           fmt::format("{:.3f}",
                       1e3 * seconds /
                           static_cast<double>(std::max<int64_t>(batches_, 1))),
           fmt::format("{:.1f}%", 100 * seconds / total)});
    }
    return format_table(rows, 1);
  }

  std::optional<std::string> filename_;
  std::vector<Phase> phases_;
  std::string current_;
  Clock::time_point since_;
  int64_t batches_ = 0;
};

}  // namespace

void add_profiler(Registry& registry) {
  registry.add<Profiler>();
}

}  // namespace levin::detail
