#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/checkpoint/monitor.h>
#include <levin/train/loop/evaluation_loop.h>
#include <levin/train/loop/training_loop.h>

namespace levin::detail {

/// Saves a fit's whole state, and brings it back.
class Checkpointer {
 public:
  /// The loader and the validation are null for a Stepper.
  Checkpointer(RunState& run, Engine& engine, const Loader* loader,
               Evaluation* validation);

  /// Lets the monitors decide, has the ranks agree, and saves what is due.
  void reach(Moment moment);

  /// Every rank calls this, and rank 0 writes.
  void save(const SavePlan& plan, const StateDict& extra = {});

  /// Checks that the checkpoint fits this run, changing nothing if it does not,
  /// and loads all but the random state. Returns what hooks had added.
  StateDict load(const Checkpoint& checkpoint);

  /// Comes last, once nothing will draw a number before training does.
  void load_random_state(const Checkpoint& checkpoint);

 private:
  StateDict collect_shared_state(StateDict extra);
  StateDict collect_rank_state() const;
  void load_rank_state(const StateDict& state);

  /// What must be the same for a resumed run to be the same run.
  std::map<std::string, std::string> setup() const;
  void check_fit(const Checkpoint& checkpoint) const;

  RunState& run_;
  Engine& engine_;
  const Loader* loader_;
  Evaluation* validation_;
  int64_t saved_at_ = 0;
};

}  // namespace levin::detail
