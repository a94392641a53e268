// Decides which checkpoints to write and to delete. The Checkpointer does it.
#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/support/file.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/checkpoint/monitor.h>

namespace levin::detail {
namespace {

/// Turns "{epoch}-{val_loss:.2f}" into "epoch=3-val_loss=0.12".
template <typename Lookup>
std::string expand_filename(std::string_view pattern, const Lookup& lookup) {
  std::string name;
  while (pattern.find('{') != std::string::npos) {
    const size_t open = pattern.find('{');
    const size_t close = pattern.find('}', open);
    if (close == std::string::npos) {
      throw fmt::format_error("a brace is not closed");
    }
    const auto field = pattern.substr(open + 1, close - open - 1);
    const auto key = field.substr(0, field.find(':'));
    const auto format = fmt::format("{{{}}}", field.substr(key.size()));

    // A value that is not there must not look like a score of 0.
    std::string text = "none";
    if (const std::optional<double> value = lookup(key)) {
      text =
          key == "epoch" || key == "step"
              ? fmt::format(fmt::runtime(format), static_cast<int64_t>(*value))
              : fmt::format(fmt::runtime(format), *value);
    }
    name += fmt::format("{}{}={}", pattern.substr(0, open), key, text);
    pattern.remove_prefix(close + 1);
  }
  name += pattern;
  std::ranges::replace(name, '/', '_');
  return name;
}

class ModelCheckpoint final : public Monitor {
 public:
  static constexpr std::string_view name() { return "model_checkpoint"; }
  static constexpr std::string_view help() {
    return "Saves checkpoints, and keeps the best or the newest. On by "
           "default.";
  }

  static OptionTable option_table() {
    return {{"monitor", "string", "",
             "The logged value to rank by. Unset, newer is better."},
            {"mode", "string", R"("min")", "min or max: which way is better."},
            {"save_top_k", "integer", "1",
             "How many to keep: 0 for none, -1 for all."},
            {"save_last", "boolean", "true",
             "Whether last.ckpt holds the newest state."},
            {"every_n_epochs", "integer", "", "1 if no other interval is set."},
            {"every_n_train_steps", "integer", "",
             "An interval in optimizer steps."},
            {"train_time_interval", "number or string", "",
             "Seconds, or DD:HH:MM:SS."},
            {"dirpath", "string", "",
             "Unset, it is checkpoints/ in the run's folder."},
            {"filename", "string", R"("{epoch}-{step}")",
             "It may name logged values: {val_loss:.2f}."}};
  }

  explicit ModelCheckpoint(const Options& options)
      : place_(options["monitor"]),
        filename_place_(options["filename"]),
        monitor_(options.find<std::string>("monitor")),
        sign_(options.choice("mode", {"min", "max"}) == "min" ? 1 : -1),
        top_k_(options.get<int64_t>("save_top_k", 1, Range::at_least(-1))),
        saves_last_(options.get("save_last", true)),
        step_period_(
            options.find<int64_t>("every_n_train_steps", Range::at_least(1))),
        time_period_(read_duration(options["train_time_interval"])),
        epoch_period_(
            options.find<int64_t>("every_n_epochs", Range::at_least(1))),
        folder_(options.find<fs::path>("dirpath")),
        filename_(options.get("filename", "{epoch}-{step}")) {
    if (!step_period_ && !time_period_) {
      epoch_period_ = epoch_period_.value_or(1);
    }
    try {
      expand_filename(filename_, [&](std::string_view key) {
        if (key != "epoch" && key != "step") {
          unreported_keys_.emplace_back(key);
        }
        return 0.0;
      });
    } catch (const fmt::format_error& error) {
      options["filename"].fail(fmt::format(
          "expected a pattern like \"{{epoch}}-{{val_loss:.2f}}\", but {}",
          error.what()));
    }
  }

  void plan_saves(const MonitorInput& input, SavePlan& plan) override {
    if (input.config.fast_dev_run > 0 || input.progress.batches_in_all == 0) {
      return;
    }
    // Files in the folder of an earlier run are not this one's to delete.
    if (std::exchange(was_just_loaded_, false) && !input.continues_in_place) {
      kept_.clear();
    }

    if (input.boundary == Boundary::kEpochEnd) {
      report_missing_keys(input);
    }

    const bool is_ending = input.boundary == Boundary::kInterruption ||
                           input.boundary == Boundary::kFitEnd;
    const bool is_triggered = take_trigger(input);
    is_rank_due_ = is_rank_due_ || is_triggered || (is_ending && !monitor_);
    const bool has_ranked = is_rank_due_ && top_k_ != 0 && rank(input, plan);

    const bool is_last_due = saves_last_
                                 ? is_triggered || has_ranked || is_ending
                                 : input.has_signal && is_ending;
    if (is_last_due && plan.is_resume_point &&
        last_saved_at_ != position(input)) {
      plan.write.push_back(folder(input) / kLastCheckpoint);
      last_saved_at_ = position(input);
    }
    if (is_ending && !kept_.empty() && (monitor_ || !plan.best)) {
      plan.best = folder(input) / kept_.front().file;
    }
  }

  void save(StateDict& state) const override {
    state.set_integer("seen_step", seen_step_);
    state.set_integer("ranked_step", ranked_step_);
    state.set_integer("is_rank_due", is_rank_due_ ? 1 : 0);
    state.set_number("triggered_seconds", triggered_seconds_);
    for (size_t i = 0; i < kept_.size(); ++i) {
      state.set_text(fmt::format("kept/{}/file", i), kept_[i].file);
      state.set_number(fmt::format("kept/{}/badness", i), kept_[i].score);
    }
  }

  void load(const StateDict& state) override {
    seen_step_ = state.integer("seen_step");
    ranked_step_ = state.integer("ranked_step");
    is_rank_due_ = state.integer("is_rank_due") != 0;
    triggered_seconds_ = state.number("triggered_seconds");
    kept_.clear();
    while (state.contains(fmt::format("kept/{}/file", kept_.size()))) {
      const auto entry = state.under(fmt::format("kept/{}/", kept_.size()));
      // Only the name is used, so a checkpoint cannot lead to another folder.
      kept_.push_back({.file = fs::path(entry.text("file")).filename(),
                       .score = entry.number("badness")});
    }
    was_just_loaded_ = true;
    last_saved_at_.reset();
  }

 private:
  struct Kept {
    std::string file;
    double score;  // lower is better
  };

  /// It changes whenever the state that a resume would start from changes.
  using Position = std::tuple<int64_t, int64_t, int64_t, bool>;

  static Position position(const MonitorInput& input) {
    const Progress& now = input.progress;
    return {now.batches_in_all, now.validations, now.epoch, now.is_data_done};
  }

  static int64_t epoch_at(const MonitorInput& input) {
    return input.progress.epoch - (input.progress.is_epoch_open ? 0 : 1);
  }

  fs::path folder(const MonitorInput& input) const {
    return folder_ ? *folder_ : input.run.log_dir() / "checkpoints";
  }

  /// This only warns, since a poor name is no reason to lose a checkpoint.
  void report_missing_keys(const MonitorInput& input) {
    std::erase_if(unreported_keys_, [&](const std::string& key) {
      const auto problem = input.metrics.explain_missing(key);
      if (problem && input.run.group().rank() == 0) {
        warn(fmt::format("{}: {}", filename_place_.place(), *problem));
      }
      return problem.has_value();
    });
  }

  bool take_trigger(const MonitorInput& input) {
    const Progress& now = input.progress;
    if (input.boundary != Boundary::kStepEnd) {
      return epoch_period_ && input.has_epoch_values() &&
             (epoch_at(input) + 1) % *epoch_period_ == 0;
    }

    // Several optimizers can jump over a multiple of the period.
    const int64_t before = std::exchange(seen_step_, now.global_step);
    if ((step_period_ &&
         now.global_step / *step_period_ > before / *step_period_) ||
        (time_period_ && now.seconds - triggered_seconds_ >= *time_period_)) {
      triggered_seconds_ = now.seconds;
      return true;
    }
    return false;
  }

  /// Adds this checkpoint to the top k, if it belongs there. With a monitor, it
  /// only competes if the monitored value was computed with its weights.
  bool rank(const MonitorInput& input, SavePlan& plan) {
    auto score = -static_cast<double>(input.progress.global_step);
    if (monitor_) {
      const bool may_rank =
          input.boundary == Boundary::kStepEnd || input.has_epoch_values();
      const auto value =
          may_rank ? input.metrics.find_fresh(*monitor_) : std::nullopt;
      if (!value) {
        input.metrics.require(*monitor_, place_);
        return false;
      }
      score = std::isnan(*value) ? INFINITY : sign_ * *value;
    }

    is_rank_due_ = false;
    input.wait_for_files();
    forget_deleted_files(input);
    const bool is_full = top_k_ > 0 && std::ssize(kept_) >= top_k_;
    if (std::exchange(ranked_step_, input.progress.global_step) ==
            input.progress.global_step ||
        (is_full && score >= kept_.back().score)) {
      return false;
    }

    std::vector<std::string> dropped;
    while (top_k_ > 0 && std::ssize(kept_) >= top_k_) {
      dropped.push_back(kept_.back().file);
      kept_.pop_back();
      if (const auto path = folder(input) / dropped.back();
          path != input.config.resume.path) {
        plan.remove.push_back(path);
      }
    }

    const Kept entry{.file = free_name(input, dropped), .score = score};
    kept_.insert(std::ranges::upper_bound(kept_, score, {}, &Kept::score),
                 entry);
    if (top_k_ < 0) {
      kept_.resize(1);  // none is ever deleted, so only the best is remembered
    }
    plan.write.push_back(folder(input) / entry.file);
    return true;
  }

  /// Ranks must plan alike, and need not all see the files.
  void forget_deleted_files(const MonitorInput& input) {
    if (input.run.group().size() == 1) {
      std::erase_if(kept_, [&](const Kept& kept) {
        return !fs::exists(folder(input) / kept.file);
      });
    }
  }

  std::string free_name(const MonitorInput& input,
                        const std::vector<std::string>& dropped) {
    const auto stem = expand_filename(filename_, [&](std::string_view key) {
      if (key == "epoch" || key == "step") {
        return std::optional(static_cast<double>(
            key == "step" ? input.run.global_step() : epoch_at(input)));
      }
      return input.run.metric(key);
    });

    const bool counts_on = top_k_ < 0 && stem == latest_stem_;
    for (int version = counts_on ? latest_version_ + 1 : 0;; ++version) {
      auto file = fmt::format("{}{}{}", stem,
                              version == 0 ? "" : fmt::format("-v{}", version),
                              kCheckpointExtension);
      // A dirpath may hold other runs' files. The run's own folder can only
      // hold what this run keeps, or wrote before it was killed.
      const bool is_taken = (folder_ || top_k_ < 0) &&
                            std::ranges::count(dropped, file) == 0 &&
                            fs::exists(folder(input) / file);
      if (!is_taken && file != kLastCheckpoint &&
          std::ranges::count(kept_, file, &Kept::file) == 0) {
        latest_stem_ = stem;
        latest_version_ = version;
        return file;
      }
    }
  }

  Options place_;
  Options filename_place_;
  std::optional<std::string> monitor_;
  double sign_;  // a value times this is better if it is lower
  int64_t top_k_;
  bool saves_last_;
  std::optional<int64_t> step_period_;
  std::optional<double> time_period_;
  std::optional<int64_t> epoch_period_;
  std::optional<fs::path> folder_;
  std::string filename_;
  Names unreported_keys_;  // the logged values that the filename names

  std::vector<Kept> kept_;  // best first
  int64_t seen_step_ = 0;
  int64_t ranked_step_ = -1;
  double triggered_seconds_ = 0;
  bool is_rank_due_ = false;

  std::string latest_stem_;
  int latest_version_ = 0;
  bool was_just_loaded_ = false;
  std::optional<Position> last_saved_at_;
};

}  // namespace

void add_model_checkpoint(Registry& registry) {
  registry.add<ModelCheckpoint>();
}

}  // namespace levin::detail
