#include <cmath>

#include <levin/optim/scheduler.h>

namespace levin::detail {

Scheduler::Scheduler(const Options& spec, Algorithm& algorithm,
                     std::vector<double> initial_lrs)
    : spec_(spec),
      algorithm_(&algorithm),
      initial_lrs_(std::move(initial_lrs)),
      frequency_(spec.get<int64_t>("frequency", 1, Range::at_least(1))) {
  spec.get<std::string>("name");  // it has no default
  const auto name = spec.choice(
      "name", {"constant", "step", "multi_step", "exponential", "linear",
               "cosine", "cosine_warm_restarts", "one_cycle", "plateau"});
  const bool is_one_cycle = name == "one_cycle";
  steps_per_epoch_ =
      "epoch" == (is_one_cycle ? spec.choice("interval", {"step", "epoch"})
                               : spec.choice("interval", {"epoch", "step"}));

  const Options options = spec["options"];
  curve_ = make_curve(name, options, initial_lrs_.size());
  if (name == "plateau") {
    monitor_ = spec.get<std::string>("monitor");
    plateau_.emplace(options, initial_lrs_.size());
  }

  if (const Options warmup = spec["warmup"]; warmup.has_value()) {
    warmup_steps_ = warmup["steps"].as<int64_t>(Range::at_least(0));
    warmup_start_ = warmup.get("start_factor", 1.0 / 3, Range::between(0, 1));
  }
  options.reject_unknown_keys();
  spec.reject_unknown_keys();

  // One cycle may first need to be told the length of the run.
  if (!is_one_cycle || options.contains("total_steps") ||
      options.contains("epochs")) {
    apply();
  }
}

void Scheduler::plan(std::optional<int64_t> intervals) {
  if (intervals) {
    planned_count_ =
        std::max<int64_t>((*intervals / frequency_) - warmup_steps_, 1);
  }
  apply();
}

void Scheduler::step(std::optional<double> monitored) {
  ++count_;
  if (!plateau_ || count_ <= warmup_steps_) {
    apply();
  } else if (monitored) {
    plateau_->observe(*monitored, *algorithm_);
  } else {
    spec_.fail("a plateau scheduler must be stepped with the monitored value");
  }
}

void Scheduler::apply() {
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    // A warm-up leads to the point where the curve begins.
    CurvePoint point =
        curve_({.count = std::max<int64_t>(count_ - warmup_steps_, 0),
                .group = group,
                .initial_lr = initial_lrs_[group],
                .planned_count = planned_count_});
    if (count_ < warmup_steps_) {
      point.lr *= std::lerp(
          warmup_start_, 1.0,
          static_cast<double>(count_) / static_cast<double>(warmup_steps_));
    }

    algorithm_->set_lr(group, point.lr);
    if (point.momentum && !algorithm_->set_momentum(group, *point.momentum)) {
      spec_["options"]["cycle_momentum"].fail(
          "must be false, since " + algorithm_->name() + " has no momentum");
    }
  }
}

void Scheduler::save(StateDict& state) const {
  state.set_integer("last_epoch", count_);
  if (plateau_) {
    plateau_->save(state);
  }
}

void Scheduler::load(const StateDict& state) {
  count_ = state.integer("last_epoch");
  if (!plateau_) {
    apply();
  } else if (state.contains("best")) {
    plateau_->load(state);
  }
}

}  // namespace levin::detail
