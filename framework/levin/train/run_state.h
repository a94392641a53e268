#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <set>
#include <vector>

#include <levin/plugin/context.h>
#include <levin/train/callback_list.h>
#include <levin/train/environment.h>
#include <levin/train/log/meter_set.h>
#include <levin/train/log/run_folder.h>
#include <levin/train/loop/progress.h>
#include <levin/train/trainable.h>

namespace levin::detail {

/// Where log() goes just now, and what it does by default there.
struct LogTarget {
  MeterSet* book = nullptr;
  enum class Place : uint8_t { kEpochHook, kTrainingBatch, kEvaluationBatch };
  Place place = Place::kEpochHook;
};

/// The place in the innermost loop.
struct Cursor {
  int64_t batch_index = 0;
  std::optional<int64_t> batch_count{};
  int64_t dataloader_index = 0;
  bool is_sanity_check = false;
};

/// What the ranks have agreed on about stopping.
struct Verdict {
  bool is_stop_requested = false;
  int signal = 0;
};

/// The state that the loops of one fit, validate, test or predict share. Hooks
/// see it as a Run.
class RunState final : public Run {
 public:
  /// Moves the module to its device. `earlier_folder` is one to go on in.
  RunState(const Environment& environment, Trainable& model, Stage stage,
           std::optional<fs::path> earlier_folder);

  /// While this lives, the module's log() and run() lead to the run.
  class Attachment {
   public:
    explicit Attachment(RunState& run);
    Attachment(const Attachment&) = delete;
    Attachment& operator=(const Attachment&) = delete;
    ~Attachment();

   private:
    Trainable& model_;
    RunState* before_;
  };

  /// Calls a hook on the callbacks, and then on the module.
  template <typename Hook, typename... Arguments>
  void call(Hook hook, Arguments&&... arguments) {
    callbacks.call(hook, *this, arguments...);
    (model.*hook)(*this, arguments...);
  }

  /// Runs one of the module's steps in the run's precision. The result's weight
  /// is checked, and has its default filled in.
  Step forward(Step (Trainable::*step)(const Batch&), std::string_view name,
               const Batch& batch);

  /// Makes epoch values visible to hooks and in the results.
  void publish(const Results& values);

  /// Hands a row to the loggers, with the epoch.
  void write_row(Results row, int64_t step);
  int64_t log_step() const;

  /// A value for decisions, if it was measured on the weights as they are now.
  /// It is the same on all ranks, which must all ask.
  std::optional<double> fresh_metric(std::string_view name);

  /// Says that `name` has never been logged, if it had its chance.
  std::optional<std::string> missing_metric(const std::string& name) const;

  /// Throws that at `place`.
  void require_metric(const std::string& name, const Options& place) const;

  /// Pools the ranks' stop requests, signals, clocks and checkpoint requests.
  void agree();
  std::set<fs::path> take_checkpoint_requests();
  bool should_stop() const;

  /// Calls the setup hooks.
  void set_up();

  Optimizer optimizer_from_config();

  /// The resolved config, with the seed in use: after a resume, the saved one.
  std::string config_json() const;

  void save_results(StateDict& state) const;
  void load_results(const StateDict& state);

  Stage stage() const override { return stage_; }
  bool sanity_checking() const override { return cursor.is_sanity_check; }
  int64_t current_epoch() const override { return progress.epoch; }
  int64_t global_step() const override { return progress.global_step; }
  int64_t batch_index() const override { return cursor.batch_index; }
  std::optional<int64_t> batch_count() const override {
    return cursor.batch_count;
  }
  int64_t dataloader_index() const override { return cursor.dataloader_index; }
  std::optional<int64_t> max_epochs() const override { return planned_epochs; }
  std::optional<int64_t> estimated_stepping_batches() const override {
    return planned_steps;
  }
  std::optional<double> metric(std::string_view name) const override;
  const Results& results() const override { return results_; }
  Results progress_bar_metrics() const override;
  const Report& report() const override { return latest_report; }
  torch::nn::Module& module() const override { return model.as_module(); }
  NamedTensors weights() const override;
  std::span<Optimizer> optimizers() override { return optimizer_list; }
  at::Device device() const override { return environment.placement.device; }
  const Group& group() const override { return environment.group; }
  const Options& config() const override { return environment.config; }
  fs::path log_dir() override;
  void log(std::string_view name, const at::Tensor& value,
           const LogOptions& options) override;
  void log(std::string_view name, double value,
           const LogOptions& options) override;
  void log_image(std::string_view name, const at::Tensor& image) override;
  void log_histogram(std::string_view name, const at::Tensor& values) override;
  void request_stop() override { wants_stop_ = true; }
  void request_checkpoint(const fs::path& path) override;

  const Environment& environment;
  const Settings& settings;
  Trainable& model;
  Context context;
  CallbackList callbacks;
  RunFolder folder;

  std::vector<Optimizer> optimizer_list;
  bool has_used_config_optimizer = false;
  std::function<void(const at::Tensor&, bool)> manual_backward;

  std::optional<int64_t> planned_epochs;
  std::optional<int64_t> planned_steps;
  bool has_validation = false;

  /// Set when the run goes on in the folder of the checkpoint it resumed from.
  bool continues_in_place = false;

  /// Set once the fit has stopped in mid-epoch. What follows only reports, and
  /// is not the state to go on from.
  bool is_cut_short = false;
  std::optional<fs::path> best_checkpoint;

  Progress progress;
  Cursor cursor;
  Verdict verdict;
  MeterSet train_book;
  LogTarget log_target;
  Report latest_report;

 private:
  void add_to_book(std::string_view name, LoggedValue reading,
                   const LogOptions& options);

  Stage stage_;
  Results results_;
  Results measured_at_;  // the global step of each result
  std::set<std::string, std::less<>> progress_bar_names_;

  bool wants_stop_ = false;
  std::set<fs::path> checkpoint_requests_;
  std::chrono::steady_clock::time_point last_agreement_ =
      std::chrono::steady_clock::now();
};

/// Whether monitors should look at an epoch's values now. A validation at the
/// end of the data waits for the epoch's end, when all of them are in.
inline bool is_time_to_judge(const RunState& run, Moment moment) {
  return moment == Moment::kEpochEnd ||
         (moment == Moment::kValidationEnd && !run.progress.is_data_done);
}

}  // namespace levin::detail
