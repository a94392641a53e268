#include <algorithm>
#include <limits>

#include <levin/optim/plateau.h>

namespace levin::detail {

Plateau::Plateau(const Options& options)
    : minimizes_(options.choice("mode", {"min", "max"}) == "min"),
      factor_(options.get("factor", 0.1,
                          {.low = 0, .high = 1, .excludes_high = true})),
      patience_(options.get<int64_t>("patience", 10, Range::at_least(0))),
      threshold_(options.get("threshold", 1e-4, Range::at_least(0))),
      is_relative_(options.choice("threshold_mode", {"rel", "abs"}) == "rel"),
      cooldown_(options.get<int64_t>("cooldown", 0, Range::at_least(0))),
      least_lrs_(options, "min_lr", 0.0),
      least_change_(options.get("eps", 1e-8, Range::at_least(0))),
      best_((minimizes_ ? 1 : -1) * std::numeric_limits<double>::infinity()) {}

bool Plateau::improves(double value) const {
  if (minimizes_) {
    return value <
           (is_relative_ ? best_ * (1 - threshold_) : best_ - threshold_);
  }
  return value > (is_relative_ ? best_ * (1 + threshold_) : best_ + threshold_);
}

void Plateau::observe(double value, Algorithm& algorithm,
                      std::span<const size_t> groups) {
  if (improves(value)) {
    best_ = value;
    bad_count_ = 0;
  } else {
    ++bad_count_;
  }
  if (cooldown_left_ > 0) {
    --cooldown_left_;
    bad_count_ = 0;
  }
  if (bad_count_ <= patience_) {
    return;
  }

  for (size_t i = 0; i < groups.size(); ++i) {
    const size_t group = groups[i];
    const double lower = std::max(algorithm.lr(group) * factor_,
                                  least_lrs_.at(i, groups.size()));
    if (algorithm.lr(group) - lower > least_change_) {
      algorithm.set_lr(group, lower);
    }
  }
  cooldown_left_ = cooldown_;
  bad_count_ = 0;
}

void Plateau::save(StateDict& state) const {
  state.set_number("best", best_);
  state.set_integer("num_bad_epochs", bad_count_);
  state.set_integer("cooldown_counter", cooldown_left_);
}

void Plateau::load(const StateDict& state) {
  best_ = state.number("best");
  bad_count_ = state.integer("num_bad_epochs");
  cooldown_left_ = state.integer("cooldown_counter");
}

}  // namespace levin::detail
