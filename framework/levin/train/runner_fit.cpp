// The Runner's methods for a fit: its parts, its saved state, its start and its
// end.
#include <fmt/format.h>

#include <levin/distributed/state_transfer.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/plugin/context_data.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>
#include <levin/support/text.h>
#include <levin/train/loop/fit_loop.h>
#include <levin/train/runner.h>
#include <levin/train/step/automatic_optimization.h>
#include <levin/train/step/manual_optimization.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

void announce_resume(const Checkpoint& checkpoint, int64_t step,
                     bool is_at_limit) {
  notice(fmt::format("resuming from {}, at step {}{}", checkpoint.path.string(),
                     step,
                     is_at_limit ? ". That is at the limit, so raise "
                                   "trainer.max_epochs or max_steps to train on"
                                 : ""));
}

void warn_of_eval_mode(torch::nn::Module& module) {
  Names names;
  for (const auto& submodule : submodules_of(module)) {
    if (!submodule.is_training) {
      names.push_back(submodule.name.empty() ? submodule.type : submodule.name);
    }
  }
  if (!names.empty()) {
    warn("these modules are in eval mode, and fit leaves them so: " +
         quoted_list(names));
  }
}

/// Gives each rank its own random stream, so that their dropout masks differ.
void seed_each_rank(uint64_t seed, int rank, at::Device device) {
  if (rank > 0) {
    const uint64_t own = derive_seed(seed, "rank", {rank});
    reseed(global_generator(), own);
    reseed(global_generator(device), own);
  }
}

void broadcast_generator(const Group& group, at::Device device) {
  const auto state = generator_state(global_generator(device));
  group.broadcast(state);
  set_generator_state(global_generator(device), state);
}

}  // namespace

void Runner::fit(const Loader& train, const LoaderList& validation) {
  log_.on_failure(
      [this](const WriteError& error) { control_.stop_for(error); });
  start_fit(&train, validation);
  run_epochs(*loop_, train, evaluation_parts().batches, plan_, progress_,
             stream_position_, control_);
  end_fit();

  // From here on, the optimizers' step() is plain again, without hooks or sync.
  // Only a sharded one still needs all ranks.
  state_ = {};
  loop_.reset();
  resizer_.reset();
  step_.reset();
  optimization_.reset();

  // The program after the fit has the same model on every rank again, and
  // draws the same numbers.
  if (group_.size() > 1) {
    broadcast_all(group_, buffers_of(model_.as_module()));
    broadcast_generator(group_, at::kCPU);
    if (!view_.device().is_cpu()) {
      broadcast_generator(group_, view_.device());
    }
  }
  control_.sync_stop_flags();  // a signal may have come during the last save
  log_.on_failure(nullptr);
  control_.throw_failure();
}

StateDict Runner::start_fit(const Loader* train, const LoaderList& validation) {
  // The checkpoint holds a copy of the model, so it is freed before training.
  const auto checkpoint = std::exchange(resume_point_, std::nullopt);

  train_loader_ = train;
  if (train != nullptr) {
    plan_.measure_training(*train, group_);
  }
  build_training(validation);
  register_state();
  resolved_config_ = resolved_copy(config_.json);

  StateDict extra = checkpoint ? load_checkpoint(*checkpoint) : StateDict();
  write_config();
  if (config_.trainer.is_trainer && group_.rank() == 0) {
    if (checkpoint) {
      announce_resume(*checkpoint, progress_.global_step,
                      control_.should_stop());
    }
    warn_of_eval_mode(model_.as_module());
  }

  hooks_.call(&Hooks::on_fit_start);
  if (!checkpoint) {
    validation_->check_sanity(config_.trainer.num_sanity_val_steps);
  }
  cursor_.batch_count = plan_.train_length.limit;
  log_.open_training();
  hooks_.call(&Hooks::on_train_start);

  seed_each_rank(environment_.seed, group_.rank(), view_.device());
  module_flags_.record_start();
  if (checkpoint) {
    state_.load(checkpoint->state, group_, LoadOrder::kAfterStartHooks);
  }
  control_.sync_stop_flags();
  is_training_ = true;
  return extra;
}

void Runner::end_fit() {
  is_training_ = false;
  settle_finite_check();
  trigger_.at(control_.signal() == 0 ? Boundary::kFitEnd
                                     : Boundary::kInterruption);
  log_.close_training();
  hooks_.call(&Hooks::on_train_end);
  hooks_.call(&Hooks::on_fit_end);
}

void Runner::build_training(const LoaderList& validation) {
  const TrainerConfig& trainer = config_.trainer;

  // The terms come first, because a loss may claim parameters for itself.
  terms_.emplace(config_.terms, context_,
                 ObjectiveOptions{.track_grad_norms = trainer.track_grad_norms},
                 &reporter_);
  for (PluginInstance& term : terms_->instances()) {
    callbacks_.add_term(std::move(term));
  }
  train_metrics_.emplace(config_.metrics, context_, "train");

  const bool is_automatic = model_.automatic_optimization();
  optimizers_.configure(model_, context_);
  optimizers_.shard(group_);
  const OptimizationParts parts{.config = config_,
                                .optimizers = optimizers_.all(),
                                .module = model_.as_module(),
                                .group = group_,
                                .device = view_.device(),
                                .supervised_losses = terms_->supervised_count(),
                                .scaler = scaler_,
                                .finite = finite_,
                                .progress = progress_,
                                .listener = reporter_};
  if (is_automatic) {
    optimization_ = std::make_unique<AutomaticOptimization>(parts);
  } else {
    optimization_ = std::make_unique<ManualOptimization>(parts);
  }
  optimizers_.plan_schedulers(plan_.epochs, plan_.steps);
  broadcast_all(group_, view_.weights());

  step_.emplace(TrainingStep::Parts{.forward = forward_,
                                    .terms = *terms_,
                                    .metrics = *train_metrics_,
                                    .optimization = *optimization_,
                                    .listener = reporter_,
                                    .compiler = compiler_,
                                    .progress = progress_});

  validation_.emplace(evaluation_parts(), kValidation, validation,
                      trainer.limit_val_batches, config_.metrics, *terms_,
                      context_);
  if (!validation_->empty()) {
    plan_.schedule_validation();
  }

  resizer_.emplace(Resizer::Parts{.module = model_.as_module(),
                                  .claimed = context_.data().host->claimed,
                                  .group = group_,
                                  .optimizers = optimizers_.all(),
                                  .optimization = *optimization_,
                                  .hooks = hooks_,
                                  .compiler = compiler_,
                                  .cursor = cursor_});

  // A failure ends a Trainer's fit, and closes a group of several ranks.
  if (!trainer.is_trainer && group_.size() == 1) {
    undo_.emplace(StepUndo::Parts{.module = model_.as_module(),
                                  .claimed = context_.data().host->claimed,
                                  .terms = *terms_,
                                  .optimization = *optimization_,
                                  .optimizer_count = optimizers_.all().size(),
                                  .scaler = *scaler_,
                                  .finite = *finite_,
                                  .reporter = reporter_,
                                  .global_generators = global_generators_,
                                  .plugin_generators = *random_,
                                  .progress = progress_});
  }

  // Under manual optimization, the module steps its schedulers itself.
  const auto scheduled =
      is_automatic ? optimizers_.all() : std::span<Optimizer>();
  loop_.emplace(TrainingLoop::Parts{
      .config = trainer,
      .plan = plan_,
      .progress = progress_,
      .cursor = cursor_,
      .context = context_,
      .step = *step_,
      .schedule = LrSchedule(scheduled, progress_, metrics_),
      .validation = *validation_,
      .hooks = hooks_,
      .reporter = reporter_,
      .log = log_,
      .metrics = metrics_,
      .train_metrics = *train_metrics_,
      .checkpoints = trigger_,
      .compiler = compiler_,
      .finite = *finite_,
      .undo = undo_ ? &*undo_ : nullptr});
}

// Everything in a checkpoint besides the module's weights, in the order in
// which it is loaded. The names are part of the file format.
void Runner::register_state() {
  using enum StateScope;
  torch::nn::Module& module = model_.as_module();

  state_.add(kSeedEntry, random_->seed);
  state_.add(
      kProgressEntry, [this](StateDict& state) { progress_.save(state); },
      [this](const StateDict& state) {
        progress_.load(state);
        context_.set_step(progress_.global_step, progress_.epoch);
      });
  state_.add(
      kResizedEntry,
      [&module](StateDict& state) {
        for (const std::string& name : resized_among(weights_of(module))) {
          state.set_integer(name, 1);
        }
      },
      [](const StateDict& /*state*/) {});  // it is read before the weights are
  state_.add("results", metrics_);
  state_.add("loss_scaler", *scaler_);
  state_.add("terms", *terms_);
  state_.add(kCallbacksEntry, callbacks_);
  for (size_t i = 0; Optimizer& optimizer : optimizers_.all()) {
    state_.add(
        fmt::format("{}/{}", kOptimizersEntry, i++),
        [&optimizer](StateDict& state) { optimizer.parts().save(state); },
        [this, &optimizer](const StateDict& state) {
          const bool is_mapped = config_.trainer.shard_optimizer;
          optimizer.parts().load(
              state, is_mapped ? Ownership::kCopy : Ownership::kTake);
        });
  }

  state_.add("logbook", log_.training_meters(), {.scope = kSummed});
  state_.add("window", *optimization_,
             {.scope = optimization_->is_manual() ? kReplicated : kSummed});
  state_.add(
      "buffers",
      [&module](StateDict& state) {
        state = as_state_dict(buffers_of(module));
      },
      [&module](const StateDict& state) {
        assign_weights(buffers_of(module), state);
      },
      {.scope = kAllButRankZero});
  state_.add(
      "terms", [this](StateDict& state) { terms_->save_regularizers(state); },
      [this](const StateDict& state) { terms_->load(state); },
      {.scope = kAllButRankZero});
  state_.add("metrics", *train_metrics_,
             {.scope = kPerRank, .loads_if_absent = true});
  state_.add("stream", stream_position_, {.scope = kPerRank});
  state_.add("validation", *validation_, {.scope = kPerRank});

  state_.add("module_flags", module_flags_,
             {.order = LoadOrder::kAfterStartHooks});
  state_.add("random", global_generators_,
             {.scope = kPerRank, .order = LoadOrder::kAfterStartHooks});
  state_.add("random/plugins", *random_,
             {.scope = kPerRank,
              .order = LoadOrder::kAfterStartHooks,
              .loads_if_absent = true});
}

TrainingSetup Runner::training_setup() const {
  return describe_setup(config_, model_.as_module(), optimizers_.all(),
                        callbacks_.own_classes(), train_loader_);
}

StateDict Runner::load_checkpoint(const Checkpoint& checkpoint) {
  TrainingSetup setup = training_setup();
  if (!config_.trainer.is_trainer && progress_.batches_in_all == 0) {
    setup.erase("added callbacks");  // the program may be about to add them
  }
  const SavedLengths lengths = resizer_->lengths_in(checkpoint);
  check_resumable(checkpoint, lengths.stand_ins(), setup, config_.seed, group_);
  resizer_->adopt(lengths);

  // A Stepper may have trained already. What the file does not replace must not
  // be left over from that.
  if (progress_.batches_in_all > 0) {
    module_flags_.return_to_start();
  }
  control_.drop_requests();
  reporter_.drop_report();
  finite_->forget();
  compiler_.invalidate("a checkpoint that was loaded");
  StateDict extra = loaded_extra_.emplace(checkpointer_.load(checkpoint));
  batches_at_load_ = progress_.batches_in_all;
  return extra;
}

// It gets the hooks that it has missed, in the order of a Trainer's fit.
void Runner::add_callback(std::shared_ptr<Callback> callback) {
  // A resume has put the generators back already, and these hooks come after.
  const RandomStateGuard keep_cpu_state;
  const RandomStateGuard keep_device_state(view_.device());

  callback->setup(view_);
  if (loaded_extra_) {
    callbacks_.load_own(*callback);
    callback->on_load_checkpoint(view_, *loaded_extra_);
  }
  callback->on_fit_start(view_);
  log_.open_training();
  callback->on_train_start(view_);
  // In a resumed epoch, it has had that hook before the checkpoint.
  if (progress_.is_epoch_open && progress_.batches_in_all != batches_at_load_) {
    callback->on_train_epoch_start(view_);
  }

  callbacks_.add_own(std::move(callback));
  compiler_.invalidate("a callback that was added");
}

void Runner::resize(std::string_view name, const at::Tensor& values,
                    const at::Tensor& from) {
  if (!resizer_) {
    throw Error(fmt::format(
        "resize(\"{}\"): only works in a fit, from on_fit_start on", name));
  }

  if (!is_in_call()) {
    call([&] { resizer_->resize(name, values, from); });
    return;
  }

  resizer_->resize(name, values, from);
  // If this batch fails from here on, it must come back to the new shapes.
  if (undo_) {
    undo_->mark();
  }
}

void Runner::save(const std::filesystem::path& path, const StateDict& extra) {
  checkpointer_.save({.write = {path}}, extra);
}

StateDict Runner::load(const std::filesystem::path& path) {
  checkpointer_.wait_for_files();
  const Checkpoint checkpoint =
      read_checkpoint(path, nullptr, config_.trainer.shard_optimizer);
  StateDict extra = load_checkpoint(checkpoint);
  state_.load(checkpoint.state, group_, LoadOrder::kAfterStartHooks);
  control_.sync_stop_flags();
  return extra;
}

}  // namespace levin::detail
