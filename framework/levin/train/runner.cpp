#include <array>

#include <c10/core/DeviceGuard.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/tensors.h>
#include <levin/distributed/collectives.h>
#include <levin/distributed/fingerprint.h>
#include <levin/loader/plugin_catalog.h>
#include <levin/plugin/context_data.h>
#include <levin/runtime/steady_execution.h>
#include <levin/support/modules.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/resume_point.h>
#include <levin/train/loop/prediction_loop.h>
#include <levin/train/runner.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

/// Moves the module to its device, and makes the context for its plugins.
Context place_module(const Environment& environment, torch::nn::Module& module,
                     std::shared_ptr<RandomStreams> random,
                     std::shared_ptr<LossScaler> scaler,
                     std::shared_ptr<FiniteCheck> finite) {
  const Placement& placement = environment.placement;
  move_module(module, placement.device, placement.precision.storage_type);

  // What a plugin makes for itself should match the model.
  const auto parameters = parameters_of(module);
  auto options = at::TensorOptions(placement.device)
                     .dtype(placement.precision.storage_type);
  if (!parameters.is_empty() && parameters.front()->is_floating_point()) {
    options = options.dtype(parameters.front()->scalar_type());
  }

  return root_context({.catalog = environment.config.registry.catalog(),
                       .group = environment.group,
                       .tensor_options = options,
                       .finite = std::move(finite),
                       .random = std::move(random),
                       .scaler = std::move(scaler)},
                      parameters);
}

std::shared_ptr<LossScaler> make_scaler(const Placement& placement) {
  return placement.precision.autocast_type == at::kHalf
             ? std::make_shared<LossScaler>(placement.device)
             : std::make_shared<LossScaler>();
}

// One rank's flag would not stop the others from taking its gradients.
std::shared_ptr<FiniteCheck> make_finite_check(const Environment& environment) {
  using enum FiniteCheck::Mode;
  if (!environment.config.trainer.check_finite) {
    return std::make_shared<FiniteCheck>(kOff);
  }
  return std::make_shared<FiniteCheck>(
      environment.group.size() > 1 ? kAtOnce : kWithoutWaiting);
}

}  // namespace

Runner::Runner(const Environment& environment, Trainable& model,
               RunOptions options)
    : environment_(environment),
      config_(environment.config),
      group_(environment.group),
      model_(model),
      options_(std::move(options)),
      threads_({.threads = environment.process.threads}),
      tuning_(config_.trainer.tuning_options()),
      generator_watch_(/*is_seeded=*/config_.seed.has_value()),
      view_(*this),
      progress_(options_.state.progress),
      plan_(config_.trainer),
      random_(std::make_shared<RandomStreams>(environment.seed, group_.rank())),
      global_generators_{.device = environment.placement.device},
      scaler_(make_scaler(environment.placement)),
      finite_(make_finite_check(environment)),
      context_(place_module(environment, model.as_module(), random_, scaler_,
                            finite_)),
      folder_(config_.trainer.default_root_dir, options_.folder),
      hooks_(callbacks_, model, view_),
      compiler_({.mode = config_.trainer.compile,
                 .device = environment.placement.device,
                 .declare = [this] { declare_dependencies(); }}),
      forward_(model, environment.placement, progress_, cursor_, compiler_,
               group_, config_.trainer.sync_batchnorm),
      log_(options_.stage, group_, hooks_, progress_, cursor_, folder_),
      metrics_(log_.training_meters(), group_, progress_, plan_),
      reporter_(hooks_, log_.training_meters(), progress_,
                /*has_terms=*/!config_.terms.empty()),
      control_(config_.trainer, group_, plan_, progress_),
      optimizers_(config_),
      module_flags_(model.as_module(),
                    /*saves_modes=*/config_.trainer.is_trainer),
      checkpointer_(
          {.state = state_,
           .module = model.as_module(),
           .hooks = hooks_,
           .group = group_,
           .folder = folder_,
           .base = std::optional<BaseWeights>(config_.trainer.base_weights),
           .before_saving =
               [this] {
                 settle_finite_check();
                 lock_checkpoint_folders();
               },
           .config_json = [this] { return resolved_config_json(); },
           .setup = [this] { return training_setup(); }}),
      trigger_({.monitors = callbacks_.monitors(),
                .run = view_,
                .config = config_.trainer,
                .progress = progress_,
                .folder = folder_,
                .metrics = metrics_,
                .control = control_,
                .checkpointer = checkpointer_}) {
  const NamedTensors parameters = parameters_of(model.as_module());
  finite_->set_suspects(parameters);
  tuning_.flushes_on_every_thread =
      std::ranges::any_of(parameters, [](const auto& parameter) {
        return parameter->is_cpu() && parameter->numel() >= kFewElements;
      });

  for (const auto& [name, function] : model.functions_) {
    context_.offer(name, function);
  }
  for (const auto& [name, wrap] : model.networks_) {
    context_.offer(name, wrap());
  }
}

Runner::~Runner() = default;

// These settings hold only during a call. Between a Stepper's calls, the thread
// belongs to the program.
void Runner::call(c10::function_ref<void()> body) {
  const OwnGenerators::Scope generators(environment_.generators);
  if (!environment_.generators) {
    generator_watch_.enter();
  }
  const ProcessSettingsGuard process(environment_.process);
  const c10::DeviceGuard device(environment_.placement.device);
  const SteadyExecution steady;
  const Tuning::Scope tuned(tuning_);
  const CatalogScope plugins(config_.registry.catalog());
  const auto detach =
      c10::make_scope_exit([this, before = std::exchange(model_.run_, &view_)] {
        model_.run_ = before;
      });

  try {
    body();
  } catch (const std::exception& error) {
    report_failure(error);
    throw;
  }
}

void Runner::declare_dependencies() {
  if (config_.trainer.detect_anomaly) {
    refuse_to_compile("runs under detect_anomaly");
  }
  require("which modules are in eval mode", watch_modes(model_.as_module()));
  watch_gradients(parameters_of(model_.as_module()));
  watch_gradients(context_.data().host->claimed);
  for (const Optimizer& optimizer : optimizers_.all()) {
    watch_gradients(optimizer.parameters());
  }
}

void Runner::settle_finite_check() {
  finite_->settle(/*is_window_open=*/progress_.batches_in_window > 0);
}

void Runner::report_failure(const std::exception& error) {
  if (Collectives* collectives = group_.collectives()) {
    collectives->abandon(message_of(error));
  }
  try {
    checkpointer_.writer().finish();
  } catch (...) {
    warn("the latest checkpoint failed too: " + current_message());
  }
  log_.close_training();
  try {
    hooks_.call(&Hooks::on_exception, error);
  } catch (...) {
    warn("on_exception failed too: " + current_message());
  }
  folder_.remove_if_unused();
}

void Runner::set_up() {
  constexpr std::array kCalls = {"fit", "validate", "test", "predict"};
  check_ranks_match(group_, kCalls.at(static_cast<size_t>(options_.stage)),
                    config_.json, view_.weights());
  environment_.add_callbacks(callbacks_, config_, context_, options_.callbacks);

  if (options_.stage == Stage::kFit) {
    ResumePoint found = find_resume_point(config_, group_);
    resume_point_ = std::move(found.checkpoint);
    if (found.folder) {
      folder_.continue_in(*found.folder);
    }
  }
  if (saves_checkpoints()) {
    check_can_save(as_state_dict(view_.weights()));
    if (const auto& base = config_.trainer.base_weights) {
      BaseWeights(*base).check_is_readable();
    }
  }
  open_folders();
  call_setup_hooks();
}

bool Runner::saves_checkpoints() const {
  const TrainerConfig& trainer = config_.trainer;
  return options_.stage == Stage::kFit && trainer.fast_dev_run == 0 &&
         (trainer.enable_checkpointing ||
          config_.lists_callback("model_checkpoint"));
}

void Runner::open_folders() {
  const TrainerConfig& trainer = config_.trainer;
  const bool logs =
      options_.stage != Stage::kPredict && !trainer.logger.empty();

  if (saves_checkpoints() || logs) {
    folder_.open(group_);
  } else if (group_.size() > 1) {
    folder_.share_path(group_);
  }
  lock_checkpoint_folders();
}

// It also comes before each save, since such a folder may have been deleted and
// then taken by another run.
void Runner::lock_checkpoint_folders() {
  if (saves_checkpoints() && group_.rank() == 0) {
    for (const auto& folder : config_.checkpoint_folders) {
      folder_.lock(folder);
    }
  }
}

void Runner::call_setup_hooks() {
  const auto before = parameters_of(model_.as_module());
  hooks_.call(&Hooks::setup);

  // By now the parameters have been moved, compared among the ranks and given
  // to plugins, so a new one would be left out.
  const auto added = without(parameters_of(model_.as_module()), before);
  if (!added.is_empty()) {
    throw Error(fmt::format(
        "setup() registered {}, which would not be trained. Register layers in "
        "the module's constructor",
        quoted_list(added.keys())));
  }
}

void Runner::tear_down() {
  hooks_.call(&Hooks::teardown);
}

Results Runner::evaluate(const LoaderList& loaders) {
  start_evaluation();
  const bool is_test = options_.stage == Stage::kTest;
  std::vector<TermConfig> losses = config_.terms;
  std::erase_if(losses, [](const TermConfig& term) {
    return !term.plugin.factory.is_supervised;
  });
  const TermPipeline terms(losses, context_, {}, /*listener=*/nullptr);

  EvaluationLoop loop(evaluation_parts(), is_test ? kTesting : kValidation,
                      loaders,
                      is_test ? config_.trainer.limit_test_batches
                              : config_.trainer.limit_val_batches,
                      config_.metrics, terms, context_);
  if (!options_.folder) {
    resolved_config_ = resolved_copy(config_.json);
    write_config();
  }
  return loop.run().value_or(Results());
}

at::Tensor Runner::predict(const Loader& loader) {
  start_evaluation();
  return run_prediction(evaluation_parts(), loader,
                        config_.trainer.limit_predict_batches);
}

at::Tensor Runner::predict(Batch batch) {
  return predict_batch(evaluation_parts(), std::move(batch));
}

void Runner::start_evaluation() {
  context_.set_step(progress_.global_step, progress_.epoch);
  if (const auto& restored = options_.state.hooks) {
    callbacks_.load(restored->callbacks);
    hooks_.call(&Hooks::on_load_checkpoint, restored->extra);
  }
}

EvaluationParts Runner::evaluation_parts() {
  return {.forward = forward_,
          .hooks = hooks_,
          .log = log_,
          .metrics = metrics_,
          .cursor = cursor_,
          .compiler = compiler_,
          .control = options_.stage == Stage::kFit ? &control_ : nullptr,
          .batches = {.group = group_,
                      .random = *random_,
                      .allows_shuffle = config_.trainer.allows_shuffle()}};
}

// After a resume, the seed in use is the checkpoint's and not the config's.
std::string Runner::resolved_config_json() const {
  return resolved_config_.with("seed", std::to_string(random_->seed)).to_json();
}

void Runner::write_config() {
  if (folder_.is_open() && group_.rank() == 0) {
    write_file(view_.log_dir() / "config.json", resolved_config_json() + "\n");
  }
}

}  // namespace levin::detail
