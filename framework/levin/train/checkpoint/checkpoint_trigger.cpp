#include <levin/train/checkpoint/checkpoint_trigger.h>

namespace levin::detail {

void CheckpointTrigger::at(Boundary boundary) {
  MonitorInput input{.boundary = boundary,
                     .run = parts_.run,
                     .config = parts_.config,
                     .progress = parts_.progress,
                     .metrics = parts_.metrics,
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

  std::ranges::copy(parts_.control.take_checkpoint_requests(),
                    std::back_inserter(plan.write));
  if (!plan.write.empty()) {
    parts_.checkpointer.save(plan);
  }
  was_interrupted_ = was_interrupted_ || boundary == Boundary::kInterruption;
}

}  // namespace levin::detail
