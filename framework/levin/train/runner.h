#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include <c10/util/FunctionRef.h>

#include <levin/data/stream_position.h>
#include <levin/runtime/generator_watch.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/checkpoint/module_flags.h>
#include <levin/train/checkpoint/restore.h>
#include <levin/train/environment.h>
#include <levin/train/log/step_reporter.h>
#include <levin/train/loop/training_loop.h>
#include <levin/train/resizer.h>
#include <levin/train/run_view.h>
#include <levin/train/step/optimizer_set.h>

namespace levin::detail {

struct RunOptions {
  Stage stage = Stage::kFit;

  /// The callbacks that the program added itself.
  std::vector<std::shared_ptr<Callback>> callbacks{};

  /// For an evaluation: the folder of the run before it, and the state that a
  /// fit or a restore left.
  std::optional<std::filesystem::path> folder{};
  EvaluationState state{};
};

/// One run, from its set-up to its teardown: a fit, a validation, a test or a
/// prediction. It owns all parts of the run, and hands each what it uses.
/// Trainer and Stepper are shells around it.
///
/// Call the methods inside call(): first set_up(), and tear_down() last.
class Runner {
 public:
  /// Moves the module to its device. Both references must outlive the Runner.
  Runner(const Environment& environment, Trainable& model, RunOptions options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// Runs `body` under the run's settings, with the module attached to the run.
  /// If it throws, the hooks and the other ranks are told first.
  void call(c10::function_ref<void()> body);

  /// Makes the callbacks and the run's folder, and calls the setup hooks.
  void set_up();
  void tear_down();

  /// A whole fit on a loader.
  void fit(const Loader& train, const LoaderList& validation);

  /// A fit whose batches the caller feeds to loop(). `train` is null if they do
  /// not come from a loader. If trainer.resume led to a checkpoint, the result
  /// is the extra state that it holds.
  StateDict start_fit(const Loader* train, const LoaderList& validation);
  TrainingLoop& loop() { return *loop_; }
  void end_fit();

  /// These work between start_fit() and end_fit().
  void add_callback(std::shared_ptr<Callback> callback);
  at::Tensor predict(Batch batch);
  void resize(std::string_view name, const at::Tensor& values,
              const at::Tensor& from);
  void save(const std::filesystem::path& path, const StateDict& extra);
  StateDict load(const std::filesystem::path& path);

  /// Validates or tests, as the stage says.
  Results evaluate(const LoaderList& loaders);
  at::Tensor predict(const Loader& loader);

  // These may be called at any time.
  bool is_in_call() const { return model_.run_ == &view_; }
  RunView& view() { return view_; }
  const Progress& progress() const { return progress_; }
  const FitControl& control() const { return control_; }
  const RunFolder& folder() const { return folder_; }
  const std::optional<fs::path>& best_checkpoint() const {
    return trigger_.best_checkpoint();
  }

 private:
  friend class RunView;

  void open_folders();
  void call_setup_hooks();
  void build_training(const LoaderList& validation);
  void register_state();
  StateDict load_checkpoint(const Checkpoint& checkpoint);
  void start_evaluation();
  bool saves_checkpoints() const;
  void declare_dependencies();
  void settle_finite_check();
  void lock_checkpoint_folders();
  void report_failure(const std::exception& error);

  EvaluationParts evaluation_parts();
  TrainingSetup training_setup() const;
  std::string resolved_config_json() const;
  void write_config();

  const Environment& environment_;
  const RunConfig& config_;
  const Group& group_;
  Trainable& model_;
  const RunOptions options_;

  // Changing the thread count empties LibTorch's caches, so it is set once for
  // the whole run, and not for each call.
  ProcessSettingsGuard threads_;
  Tuning tuning_;
  GeneratorWatch generator_watch_;

  // The parts of every run.
  RunView view_;
  Progress progress_;
  StreamPosition stream_position_;
  Cursor cursor_;
  FitPlan plan_;
  std::shared_ptr<RandomStreams> random_;
  GlobalGenerators global_generators_;
  std::shared_ptr<LossScaler> scaler_;
  std::shared_ptr<FiniteCheck> finite_;
  Context context_;
  RunFolder folder_;
  CallbackList callbacks_;
  HookCaller hooks_;
  Compiler compiler_;
  ForwardPass forward_;
  RunLog log_;
  CallbackMetrics metrics_;
  StepReporter reporter_;
  FitControl control_;
  OptimizerSet optimizers_;
  ModuleFlags module_flags_;
  StateRegistry state_;
  Checkpointer checkpointer_;
  CheckpointTrigger trigger_;

  /// The config with its defaults, as it stands once all plugins are made.
  Options resolved_config_;

  // The parts of a fit, which start_fit() makes.
  bool is_training_ = false;  // from start_fit() until end_fit()
  const Loader* train_loader_ = nullptr;
  std::optional<Checkpoint> resume_point_;
  std::optional<TermPipeline> terms_;
  std::optional<MetricSet> train_metrics_;
  std::unique_ptr<Optimization> optimization_;
  std::optional<TrainingStep> step_;
  std::optional<EvaluationLoop> validation_;
  std::optional<StepUndo> undo_;
  std::optional<Resizer> resizer_;
  /// What hooks saved in the checkpoint that was loaded, for a late callback.
  std::optional<StateDict> loaded_extra_;
  int64_t batches_at_load_ = -1;
  std::optional<TrainingLoop> loop_;
};

}  // namespace levin::detail
