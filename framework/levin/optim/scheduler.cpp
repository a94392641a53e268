#include <cmath>

#include <levin/optim/scheduler.h>
#include <levin/support/choose.h>

namespace levin::detail {

SchedulerConfig::SchedulerConfig(const Options& spec)
    : place(spec),
      name(spec.get<std::string>("name")),
      frequency(spec.get<int64_t>("frequency", 1, Range::at_least(1))) {
  const CurveKind& kind = choose_row(spec, "name", curve_kinds());
  const bool is_one_cycle = name == "one_cycle";
  steps_per_epoch =
      "epoch" == (is_one_cycle ? spec.choice("interval", {"step", "epoch"})
                               : spec.choice("interval", {"epoch", "step"}));

  const Options options = spec["options"];
  curve = kind.read(options, per_group);
  if (name == "plateau") {
    monitor = spec.get<std::string>("monitor");
    plateau.emplace(options, per_group);
  }
  needs_length = is_one_cycle && !options.contains("total_steps") &&
                 !options.contains("epochs");

  if (const Options warmup = spec["warmup"]; warmup.has_value()) {
    warmup_steps = warmup["steps"].as<int64_t>(Range::at_least(0));
    warmup_start = warmup.get("start_factor", 1.0 / 3, Range::between(0, 1));
  }
  options.reject_unknown_keys();
  spec.reject_unknown_keys();
}

Scheduler::Scheduler(SchedulerConfig config, Algorithm& algorithm,
                     std::vector<double> initial_lrs)
    : config_(std::move(config)),
      algorithm_(&algorithm),
      initial_lrs_(std::move(initial_lrs)),
      plateau_(config_.plateau) {
  config_.per_group.check_lengths(initial_lrs_.size());
  if (!config_.needs_length) {
    apply();
  }
}

void Scheduler::plan(std::optional<int64_t> epochs,
                     std::optional<int64_t> steps) {
  if (const auto intervals = config_.steps_per_epoch ? epochs : steps) {
    planned_count_ = std::max<int64_t>(
        (*intervals / config_.frequency) - config_.warmup_steps, 1);
  }
  apply();
}

void Scheduler::step(std::optional<double> monitored) {
  ++count_;
  if (!plateau_ || count_ <= config_.warmup_steps) {
    apply();
  } else if (monitored) {
    plateau_->observe(*monitored, *algorithm_);
  } else {
    config_.place.fail(
        "a plateau scheduler must be stepped with the monitored value");
  }
}

void Scheduler::apply() {
  const int64_t warmup_steps = config_.warmup_steps;
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    // A warm-up leads to the point where the curve begins.
    CurvePoint point =
        config_.curve({.count = std::max<int64_t>(count_ - warmup_steps, 0),
                       .group = group,
                       .initial_lr = initial_lrs_[group],
                       .planned_count = planned_count_});
    if (count_ < warmup_steps) {
      point.lr *= std::lerp(
          config_.warmup_start, 1.0,
          static_cast<double>(count_) / static_cast<double>(warmup_steps));
    }

    algorithm_->set_lr(group, point.lr);
    if (point.momentum && !algorithm_->set_momentum(group, *point.momentum)) {
      config_.place["options"]["cycle_momentum"].fail(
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
