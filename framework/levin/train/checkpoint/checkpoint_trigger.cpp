#include <levin/train/checkpoint/checkpoint_trigger.h>

namespace levin::detail {

void CheckpointTrigger::at(Boundary boundary) {
  Checkpointer& checkpointer = parts_.checkpointer;
  checkpointer.writer().finish_if_done();
  const auto wait_for_files = [&] { checkpointer.wait_for_files(); };

  MonitorInput input{.boundary = boundary,
                     .run = parts_.run,
                     .config = parts_.config,
                     .progress = parts_.progress,
                     .metrics = parts_.metrics,
                     .wait_for_files = wait_for_files,
                     .continues_in_place = parts_.folder.continues_in_place()};
  for (Monitor* monitor : parts_.monitors) {
    monitor->check(input);
  }
  parts_.control.sync_stop_flags();

  input.has_signal = parts_.control.signal() != 0;
  SavePlan plan{.is_resume_point = !was_interrupted_, .best = best_checkpoint_};
  for (Monitor* monitor : parts_.monitors) {
    monitor->plan_saves(input, plan);
  }
  best_checkpoint_ = plan.best;

  // Whoever asks for a file may want to use it next, and after a signal or at
  // the end of the fit the process may be gone.
  const auto requests = parts_.control.take_checkpoint_requests();
  const bool is_final = input.has_signal ||
                        boundary == Boundary::kInterruption ||
                        boundary == Boundary::kFitEnd;
  plan.may_lag =
      parts_.config.checkpoint_in_background && requests.empty() && !is_final;

  std::ranges::copy(requests, std::back_inserter(plan.write));
  if (!plan.write.empty()) {
    checkpointer.save(plan);
  } else if (is_final) {
    wait_for_files();
  }
  was_interrupted_ = was_interrupted_ || boundary == Boundary::kInterruption;
}

}  // namespace levin::detail
