#include <cmath>

#include <fmt/format.h>

#include <levin/core/error.h>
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
  is_chainable = kind.is_chainable;
  if (name == "cosine") {
    least_lr = options.get("eta_min", 0.0);
  }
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
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    scheduled_lrs_.push_back(algorithm.lr(group));
  }
  if (!config_.needs_length) {
    refresh();
  }
}

void Scheduler::plan(std::optional<int64_t> epochs,
                     std::optional<int64_t> steps) {
  if (const auto intervals = config_.steps_per_epoch ? epochs : steps) {
    planned_count_ = std::max<int64_t>(
        (*intervals / config_.frequency) - config_.warmup_steps, 1);
  }
  refresh();
}

void Scheduler::step(std::optional<double> monitored) {
  ++count_;
  if (!plateau_ || count_ <= config_.warmup_steps) {
    for (size_t group = 0; group < initial_lrs_.size(); ++group) {
      apply(group, is_set_by_hand(group) ? next_by_hand(group) : std::nullopt);
    }
  } else if (monitored) {
    plateau_->observe(*monitored, *algorithm_);
  } else {
    config_.place.fail(
        "a plateau scheduler must be stepped with the monitored value");
  }
}

CurvePoint Scheduler::point_at(int64_t count, size_t group,
                               double initial_lr) const {
  // A warm-up leads to the point where the curve begins.
  const int64_t warmup_steps = config_.warmup_steps;
  CurvePoint point =
      config_.curve({.count = std::max<int64_t>(count - warmup_steps, 0),
                     .group = group,
                     .initial_lr = initial_lr,
                     .planned_count = planned_count_});
  if (count < warmup_steps) {
    point.lr *= std::lerp(
        config_.warmup_start, 1.0,
        static_cast<double>(count) / static_cast<double>(warmup_steps));
  }
  return point;
}

bool Scheduler::is_set_by_hand(size_t group) const {
  return algorithm_->lr(group) != scheduled_lrs_[group];
}

std::optional<double> Scheduler::next_by_hand(size_t group) {
  const double lr = algorithm_->lr(group);
  const bool is_warming_up = count_ < config_.warmup_steps;
  if (count_ == config_.warmup_steps ||
      (!is_warming_up && !config_.is_chainable)) {
    if (!std::exchange(has_reported_override_, true)) {
      notice(fmt::format(
          "{}: the rate {} that was set by hand is replaced by the schedule's "
          "own {}, as in PyTorch",
          config_.place.place(), lr,
          count_ == config_.warmup_steps ? "at the end of the warm-up"
                                         : "under " + config_.name));
    }
    return std::nullopt;
  }

  // A curve is its floor (eta_min, or 0) plus a share of the rest. The distance
  // from the floor changes by the same factor as on the curve. Where the curve
  // is at its floor, the rate changes by the same amount instead.
  const double on_curve = scheduled_lrs_[group];
  const double next = point_at(count_, group, initial_lrs_[group]).lr;
  const double floor = is_warming_up ? 0 : config_.least_lr;
  return on_curve == floor
             ? lr + (next - on_curve)
             : floor + ((lr - floor) * ((next - floor) / (on_curve - floor)));
}

void Scheduler::apply(size_t group, std::optional<double> by_hand) {
  const CurvePoint point = point_at(count_, group, initial_lrs_[group]);
  scheduled_lrs_[group] = point.lr;
  algorithm_->set_lr(group, by_hand.value_or(point.lr));
  if (point.momentum && !algorithm_->set_momentum(group, *point.momentum)) {
    config_.place["options"]["cycle_momentum"].fail(
        "must be false, since " + algorithm_->name() + " has no momentum");
  }
}

void Scheduler::refresh() {
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    apply(group, is_set_by_hand(group) ? std::optional(algorithm_->lr(group))
                                       : std::nullopt);
  }
}

void Scheduler::save(StateDict& state) const {
  state.set_integer("last_epoch", count_);
  if (plateau_) {
    plateau_->save(state);
  }
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    if (follows_curve() && is_set_by_hand(group)) {
      state.set_integer(fmt::format("set_by_hand/{}", group), 1);
    }
  }
}

// The optimizer has loaded its rates already. Those that were on the curve are
// computed again, because its options may have been changed.
void Scheduler::load(const StateDict& state) {
  // A scheduler that was added since the save starts at its first step.
  count_ = state.empty() ? 0 : state.integer("last_epoch");
  if (plateau_ && state.contains("best")) {
    plateau_->load(state);
  }
  for (size_t group = 0; group < initial_lrs_.size(); ++group) {
    const bool keeps_rate = !follows_curve() || state.contains(fmt::format(
                                                    "set_by_hand/{}", group));
    apply(group,
          keeps_rate ? std::optional(algorithm_->lr(group)) : std::nullopt);
  }
}

}  // namespace levin::detail
