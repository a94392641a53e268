#include <fmt/format.h>

#include <levin/distributed/state_transfer.h>
#include <levin/support/modules.h>
#include <levin/support/random.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/checkpointer.h>
#include <levin/train/loop/fit_loop.h>

namespace levin::detail {
namespace {

/// Works out how long the fit will be, which schedulers may need to know.
PassLength plan_length(RunState& run, const Loader& train) {
  const Settings& settings = run.settings;
  const auto length =
      measure(train, settings.train_limit, run.group(), "training");

  if (!run.config()["trainer"].contains("max_epochs") && !settings.max_epochs &&
      !settings.max_steps && !settings.max_seconds) {
    run.planned_epochs = 1000;
    if (run.group().rank() == 0) {
      warn(
          "trainer.max_epochs is not set, so it is 1000. Set it to -1 for no "
          "limit");
    }
  }
  if (length.limit == 0) {
    run.planned_epochs = 0;
  }

  if (length.limit && run.planned_epochs) {
    const int64_t window = settings.accumulate_grad_batches;
    const int64_t steps =
        (*length.limit + window - 1) / window * *run.planned_epochs;
    run.planned_steps = std::min(steps, settings.max_steps.value_or(steps));
  }
  return length;
}

/// After how many batches to validate. Nothing means at the end of the data.
std::optional<int64_t> validation_period(const Settings& settings,
                                         const PassLength& length) {
  const BatchCount& interval = settings.val_interval;
  if (interval.is_all()) {
    return std::nullopt;
  }
  if (!interval.count && length.limit) {
    return std::max<int64_t>(
        static_cast<int64_t>(static_cast<double>(*length.limit) *
                             interval.fraction),
        1);
  }
  if (interval.count && settings.val_every_n_epochs && length.limit > 0 &&
      interval.count > length.limit) {
    interval.place.fail(fmt::format(
        "is {}, but an epoch has only {} batches. To count across epochs, set "
        "check_val_every_n_epoch to null",
        *interval.count, length.limit.value_or(0)));
  }
  return interval.limit(std::nullopt);
}

void warn_of_eval_mode(const RunState& run) {
  Names names;
  for (const auto& submodule : submodules_of(run.module())) {
    if (!submodule.is_training) {
      names.push_back(submodule.name.empty() ? submodule.type : submodule.name);
    }
  }
  if (!names.empty() && run.group().rank() == 0) {
    warn("these modules are in eval mode, and fit leaves them so: " +
         quoted_list(names));
  }
}

class FitLoop {
 public:
  FitLoop(RunState& run, const Loader& train, const LoaderList& validation)
      : run_(run),
        progress_(run.progress),
        train_(train),
        length_(plan_length(run, train)),
        engine_(run),
        validation_(run, kValidation, validation, run.settings.val_limit),
        checkpointer_(run, engine_, &train, &validation_) {
    run.has_validation = !validation_.empty();
    if (run.has_validation) {
      validation_period_ = validation_period(run.settings, length_);
    }
  }

  void run(std::optional<Checkpoint> resume_point) {
    start(resume_point);
    resume_point.reset();  // it holds a copy of the model

    while (run_.verdict.signal == 0 &&
           (progress_.is_epoch_open || !run_.should_stop())) {
      run_epoch();
    }

    checkpointer_.reach(run_.verdict.signal == 0 ? Moment::kFitEnd
                                                 : Moment::kCut);
    run_.log_target = {};
    run_.call(&Hooks::on_train_end);
    run_.call(&Hooks::on_fit_end);
  }

 private:
  void start(const std::optional<Checkpoint>& resume_point) {
    if (resume_point) {
      checkpointer_.load(*resume_point);
      if (run_.group().rank() == 0) {
        notice(fmt::format("resuming from {}, at step {}{}",
                           resume_point->path.string(), progress_.global_step,
                           run_.should_stop()
                               ? ". That is at the limit, so raise "
                                 "trainer.max_epochs or max_steps to train on"
                               : ""));
      }
    }
    write_config(run_);
    warn_of_eval_mode(run_);

    run_.call(&Hooks::on_fit_start);
    if (!resume_point) {
      validation_.check_sanity(run_.settings.sanity_batches);
    }
    run_.cursor.batch_count = length_.limit;
    run_.log_target = {.book = &run_.train_book};
    run_.call(&Hooks::on_train_start);

    separate_random_streams(run_);
    if (resume_point) {
      checkpointer_.load_random_state(*resume_point);
    }
    run_.agree();
  }

  void run_epoch() {
    engine_.open_epoch();
    bool has_just_validated = validate_if_due();
    if (!progress_.is_data_done && !run_.should_stop()) {
      has_just_validated = run_batches();
    }
    if (run_.verdict.signal != 0) {
      return;
    }

    if (!progress_.is_data_done) {
      // The state to go on from is this one, before the epoch is wrapped up.
      checkpointer_.reach(Moment::kCut);
      run_.is_cut_short = true;
      if (run_.verdict.is_stop_requested && !has_just_validated &&
          is_validation_epoch()) {
        validate();
      }
    }
    engine_.close_epoch();
    checkpointer_.reach(Moment::kEpochEnd);
  }

  /// Returns whether the last thing that it did was a validation.
  bool run_batches() {
    BatchFetcher feed(run_, train_, length_,
                      {.epoch = progress_.epoch,
                       .first_batch = progress_.batches_in_epoch,
                       .allow_shuffle = run_.settings.shuffles},
                      "training");

    bool has_validated = false;
    while (!progress_.is_data_done && !run_.should_stop()) {
      const int64_t windows_before = progress_.windows;
      if (auto batch = feed.next()) {
        engine_.train_batch(std::move(*batch), feed.is_at_end());
        progress_.is_validation_due = is_validation_due();
      } else {
        engine_.end_data();
        progress_.is_validation_due =
            !validation_period_ && is_validation_epoch();
      }

      if (progress_.windows != windows_before) {
        if (!progress_.is_validation_due) {
          engine_.descent.step_schedulers(Descent::Interval::kStep,
                                          Descent::Kind::kPlateau);
        }
        checkpointer_.reach(Moment::kStepEnd);
      }
      has_validated = validate_if_due();
    }
    return has_validated;
  }

  bool is_validation_epoch() const {
    const int64_t period = run_.settings.val_every_n_epochs.value_or(1);
    return run_.has_validation && (progress_.epoch + 1) % period == 0;
  }

  bool is_validation_due() const {
    if (!is_validation_epoch()) {
      return false;
    }
    if (!validation_period_) {
      return progress_.is_data_done;
    }
    const bool counts_in_epoch = run_.settings.val_every_n_epochs.has_value();
    return (counts_in_epoch ? progress_.batches_in_epoch
                            : progress_.batches_in_all) %
               *validation_period_ ==
           0;
  }

  /// After a signal the validation stays due, for the resumed run to do.
  bool validate_if_due() {
    if (!progress_.is_validation_due || run_.verdict.signal != 0) {
      return false;
    }
    validate();
    return true;
  }

  void validate() {
    validation_.run();
    ++progress_.validations;
    if (std::exchange(progress_.is_validation_due, false) &&
        progress_.batches_in_window == 0) {
      engine_.descent.step_schedulers(Descent::Interval::kStep,
                                      Descent::Kind::kPlateau);
    }
    checkpointer_.reach(Moment::kValidationEnd);
  }

  RunState& run_;
  Progress& progress_;
  const Loader& train_;
  PassLength length_;
  Engine engine_;
  Evaluation validation_;
  Checkpointer checkpointer_;
  std::optional<int64_t> validation_period_;
};

void take_generator_of_rank_zero(const Group& group, at::Device device) {
  const auto state = generator_state(global_generator(device));
  group.broadcast(state);
  set_generator_state(global_generator(device), state);
}

}  // namespace

void write_config(RunState& run) {
  if (run.folder.is_open() && run.group().rank() == 0) {
    write_file(run.log_dir() / "config.json", run.config_json() + "\n");
  }
}

void separate_random_streams(const RunState& run) {
  if (const int rank = run.group().rank(); rank > 0) {
    const auto seed = derive_seed(run.environment.seed, "rank", {rank});
    reseed(global_generator(), seed);
    reseed(global_generator(run.environment.placement.device), seed);
  }
}

void fit(RunState& run, const Loader& train, const LoaderList& validation,
         std::optional<Checkpoint> resume_point) {
  FitLoop(run, train, validation).run(std::move(resume_point));

  // The program after the fit has the same model on every rank again, and
  // draws the same numbers.
  if (run.group().size() > 1) {
    broadcast_all(run.group(), buffers_of(run.module()));
    take_generator_of_rank_zero(run.group(), at::kCPU);
    if (!run.device().is_cpu()) {
      take_generator_of_rank_zero(run.group(), run.device());
    }
  }
}

}  // namespace levin::detail
