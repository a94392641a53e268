#include <levin/train/loop/fit_loop.h>

namespace levin::detail {
namespace {

struct FitLoop {
  TrainingLoop& loop;
  const Loader& train;
  const FetchOptions& batches;
  const FitPlan& plan;
  const Progress& progress;
  StreamPosition& position;
  FitControl& control;

  void run_epoch() const {
    loop.open_epoch();

    // A resumed fit may have a validation left over.
    bool has_just_validated = validate_if_due();
    if (may_train()) {
      has_just_validated = run_batches();
    }
    if (control.signal() != 0) {
      return;
    }

    if (!progress.is_data_done) {
      loop.interrupt();
      if (control.is_stop_requested() && !has_just_validated &&
          plan.is_validation_epoch(progress)) {
        loop.validate();
      }
    }
    loop.close_epoch();
  }

  bool may_train() const {
    return !progress.is_data_done && !control.should_stop() &&
           control.signal() == 0;
  }

  /// Returns whether it ended with a validation.
  bool run_batches() const {
    position.begin_pass();
    BatchFetcher fetcher(train, plan.train_length, batches,
                         {.epoch = progress.epoch,
                          .first_batch = progress.batches_in_epoch,
                          .position = &position},
                         "training");

    // A stream may just have been replayed, unless a signal cut that short.
    if (progress.batches_in_epoch > 0) {
      control.sync_stop_flags();
    }

    bool has_validated = false;
    while (may_train()) {
      if (auto batch = fetcher.next()) {
        loop.train_batch(std::move(*batch), fetcher.is_at_end());
      } else {
        loop.end_data();
      }
      has_validated = validate_if_due();
    }
    return has_validated;
  }

  /// After a signal the validation stays due, and the resumed fit runs it.
  bool validate_if_due() const {
    if (!progress.is_validation_due || control.signal() != 0) {
      return false;
    }
    loop.validate();
    return true;
  }
};

}  // namespace

void run_epochs(TrainingLoop& loop, const Loader& train,
                const FetchOptions& batches, const FitPlan& plan,
                const Progress& progress, StreamPosition& position,
                FitControl& control) {
  const FitLoop fit{loop, train, batches, plan, progress, position, control};
  while (control.signal() == 0 &&
         (progress.is_epoch_open || !control.should_stop())) {
    fit.run_epoch();
  }
}

}  // namespace levin::detail
