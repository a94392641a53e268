#include <cmath>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/optim/scheduler.h>

namespace levin {
namespace {

struct UnknownLength : Error {
  using Error::Error;
};

}  // namespace

// It anchors the virtual table in the framework.
LrCurve::~LrCurve() = default;

int64_t CurveQuery::length() const {
  if (!planned_count) {
    throw UnknownLength("the length of the fit is not known");
  }
  return *planned_count;
}

namespace detail {

Scheduler::Scheduler(SchedulerConfig config, Algorithm& algorithm,
                     std::vector<size_t> groups,
                     const std::vector<double>& initial_lrs)
    : config_(std::move(config)),
      algorithm_(&algorithm),
      groups_(std::move(groups)) {
  for (const size_t group : groups_) {
    initial_lrs_.push_back(initial_lrs[group]);
    scheduled_lrs_.push_back(algorithm.lr(group));
  }
  if (config_.has_shares()) {
    return;
  }

  course_ = config_.course_for(std::nullopt);
  try {
    refresh();
  } catch (const UnknownLength&) {
    return;  // plan() starts it
  }
}

void Scheduler::fail_for_length() const {
  throw UnknownLength(fmt::format(
      "{}: needs the length of the fit in {}, which is not known. {}{}",
      config_.place.place(), config_.steps_per_epoch ? "epochs" : "steps",
      config_.steps_per_epoch
          ? R"(Set trainer.max_epochs, or set "interval" to "step")"
          : "Set trainer.max_steps",
      config_.maker.name == "one_cycle" ? ", or give options.total_steps"
                                        : ""));
}

void Scheduler::plan(const FitLength& length) {
  auto count = config_.steps_per_epoch ? length.epochs : length.steps;
  if (count) {
    *count /= config_.frequency;
  } else if (config_.has_shares()) {
    fail_for_length();
  }

  StateDict state;
  save_course(state);
  course_ = config_.course_for(count);
  load_course(state);
  refresh();
}

void Scheduler::step(std::optional<double> monitored) {
  if (!course_.curve) {
    fail_for_length();
  }
  const bool observes =
      !config_.monitor.empty() && count_ >= course_.warmup_steps;
  if (observes && !monitored) {
    config_.place.fail(
        fmt::format("a {} scheduler must be stepped with the monitored value",
                    config_.maker.name));
  }

  ++count_;
  if (observes && course_.plateau) {
    course_.plateau->observe(*monitored, *algorithm_, groups_);
    return;
  }
  if (observes) {
    config_.maker.call([&] { course_.curve->observe(*monitored); });
  }
  for (size_t i = 0; i < groups_.size(); ++i) {
    apply(i, is_set_by_hand(i) ? next_by_hand(i) : std::nullopt);
  }
}

Scheduler::Point Scheduler::point_at(int64_t count, size_t index) const {
  // A warm-up leads to the point where the curve begins.
  const int64_t warmup_steps = course_.warmup_steps;
  const CurveQuery query{.count = std::max<int64_t>(count - warmup_steps, 0),
                         .initial_lr = initial_lrs_[index],
                         .group = index,
                         .group_count = groups_.size(),
                         .planned_count = course_.planned_count};
  Point point{};
  try {
    point = {.lr = course_.curve->lr(query),
             .momentum = course_.curve->momentum(query)};
    if (!std::isfinite(point.lr) && !config_.maker.title.empty()) {
      throw Error(fmt::format(
          "its rate at the count {} is {}, expected a finite number",
          query.count, point.lr));
    }
  } catch (const UnknownLength&) {
    fail_for_length();
  } catch (...) {
    config_.maker.rethrow_with_title();
  }

  if (count < warmup_steps) {
    point.lr *= std::lerp(
        config_.warmup_start, 1.0,
        static_cast<double>(count) / static_cast<double>(warmup_steps));
  }
  return point;
}

bool Scheduler::is_set_by_hand(size_t index) const {
  return lr_of(index) != scheduled_lrs_[index];
}

std::optional<double> Scheduler::next_by_hand(size_t index) {
  const double lr = lr_of(index);
  const bool is_warming_up = count_ < course_.warmup_steps;
  if (count_ == course_.warmup_steps ||
      (!is_warming_up && !course_.curve->is_chainable())) {
    if (!std::exchange(has_reported_override_, true)) {
      notice(fmt::format(
          "{}: the rate {} that was set by hand is replaced by the schedule's "
          "own {}, as in PyTorch",
          config_.place.place(), lr,
          count_ == course_.warmup_steps ? "at the end of the warm-up"
                                         : "under " + config_.maker.name));
    }
    return std::nullopt;
  }

  // A curve is its floor (eta_min, or 0) plus a share of the rest. The distance
  // from the floor changes by the same factor as on the curve. Where the curve
  // is at its floor, the rate changes by the same amount instead.
  const double on_curve = scheduled_lrs_[index];
  const double next = point_at(count_, index).lr;
  const double floor = is_warming_up ? 0 : course_.least_lr;
  return on_curve == floor
             ? lr + (next - on_curve)
             : floor + ((lr - floor) * ((next - floor) / (on_curve - floor)));
}

void Scheduler::apply(size_t index, std::optional<double> by_hand) {
  const Point point = point_at(count_, index);
  const size_t group = groups_[index];
  scheduled_lrs_[index] = point.lr;
  algorithm_->set_lr(group, by_hand.value_or(point.lr));
  if (!point.momentum || algorithm_->set_momentum(group, *point.momentum)) {
    return;
  }

  const std::string problem = algorithm_->name() + " has no momentum";
  if (config_.maker.name == "one_cycle") {
    config_.place["options"]["cycle_momentum"].fail("must be false, since " +
                                                    problem);
  }
  config_.place.fail("cycles the momentum, but " + problem);
}

void Scheduler::refresh() {
  if (course_.plateau) {
    course_.plateau->check_group_count(groups_.size());
  }
  for (size_t i = 0; i < groups_.size(); ++i) {
    apply(i, is_set_by_hand(i) ? std::optional(lr_of(i)) : std::nullopt);
  }
}

// A curve's state is under its name, since a resume may change the scheduler.
void Scheduler::save_course(StateDict& state) const {
  if (course_.plateau) {
    course_.plateau->save(state);
  }
  if (course_.curve) {
    StateDict own;
    config_.maker.call([&] { course_.curve->save(own); });
    state.insert(fmt::format("curve/{}/", config_.maker.name), own);
  }
}

void Scheduler::load_course(const StateDict& state) {
  if (course_.plateau && state.contains("best")) {
    course_.plateau->load(state);
  }
  const StateDict own =
      state.under(fmt::format("curve/{}/", config_.maker.name));
  if (!own.empty()) {
    config_.maker.call([&] { course_.curve->load(own); });
  }
}

void Scheduler::save(StateDict& state) const {
  state.set_integer("last_epoch", count_);
  save_course(state);
  for (size_t i = 0; i < groups_.size(); ++i) {
    if (follows_curve() && is_set_by_hand(i)) {
      state.set_integer(fmt::format("set_by_hand/{}", groups_[i]), 1);
    }
  }
}

// The optimizer has loaded its rates already. Those that were on the curve are
// computed again, because its options may have been changed.
void Scheduler::load(const StateDict& state) {
  if (!course_.curve) {
    fail_for_length();
  }
  // A scheduler that was added since the save starts at its first step.
  count_ = state.contains("last_epoch") ? state.integer("last_epoch") : 0;
  load_course(state);
  for (size_t i = 0; i < groups_.size(); ++i) {
    const bool keeps_rate =
        !follows_curve() ||
        state.contains(fmt::format("set_by_hand/{}", groups_[i]));
    apply(i, keeps_rate ? std::optional(lr_of(i)) : std::nullopt);
  }
}

}  // namespace detail
}  // namespace levin
