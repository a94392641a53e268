// The schedulers that are built in, with PyTorch's options and defaults.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <levin/optim/lr_curve.h>
#include <levin/optim/maker.h>
#include <levin/optim/per_group.h>

namespace levin::detail {
namespace {

constexpr auto kPositive = Range::above(0);

double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double along_cosine(double from, double to, double progress) {
  return to + ((from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2);
}

class ConstantCurve final : public LrCurve {
 public:
  explicit ConstantCurve(const Options& /*options*/) {}

  double lr(const CurveQuery& query) const override { return query.initial_lr; }
};

class StepCurve final : public LrCurve {
 public:
  explicit StepCurve(const Options& options)
      : size_(options["step_size"].as<int64_t>(kPositive)),
        gamma_(options.get("gamma", 0.1, kPositive)) {}

  double lr(const CurveQuery& query) const override {
    const int64_t drops = query.count / size_;
    return query.initial_lr * std::pow(gamma_, drops);
  }

 private:
  int64_t size_;
  double gamma_;
};

class MultiStepCurve final : public LrCurve {
 public:
  explicit MultiStepCurve(const Options& options)
      : milestones_(options.get<std::vector<int64_t>>("milestones")),
        gamma_(options.get("gamma", 0.1, kPositive)) {}

  double lr(const CurveQuery& query) const override {
    const auto drops = std::ranges::count_if(
        milestones_, [&](int64_t at) { return at <= query.count; });
    return query.initial_lr * std::pow(gamma_, drops);
  }

 private:
  std::vector<int64_t> milestones_;
  double gamma_;
};

class ExponentialCurve final : public LrCurve {
 public:
  explicit ExponentialCurve(const Options& options)
      : gamma_(options["gamma"].as<double>(kPositive)) {}

  double lr(const CurveQuery& query) const override {
    return query.initial_lr * std::pow(gamma_, query.count);
  }

 private:
  double gamma_;
};

class LinearCurve final : public LrCurve {
 public:
  explicit LinearCurve(const Options& options)
      : start_(options.get("start_factor", 1.0 / 3, Range::between(0, 1))),
        end_(options.get("end_factor", 1.0, Range::between(0, 1))),
        total_(options.get<int64_t>("total_iters", 5, kPositive)) {}

  double lr(const CurveQuery& query) const override {
    const double progress = ratio(std::min(query.count, total_), total_);
    return query.initial_lr * std::lerp(start_, end_, progress);
  }

 private:
  double start_;
  double end_;
  int64_t total_;
};

class CosineCurve final : public LrCurve {
 public:
  explicit CosineCurve(const Options& options)
      : period_(options["T_max"].as<int64_t>(kPositive)),
        least_(options.get("eta_min", 0.0)) {}

  double lr(const CurveQuery& query) const override {
    return along_cosine(query.initial_lr, least_, ratio(query.count, period_));
  }

 private:
  int64_t period_;
  double least_;
};

class WarmRestartsCurve final : public LrCurve {
 public:
  explicit WarmRestartsCurve(const Options& options)
      : first_period_(options["T_0"].as<int64_t>(kPositive)),
        growth_(options.get<int64_t>("T_mult", 1, kPositive)),
        least_(options.get("eta_min", 0.0)) {}

  double lr(const CurveQuery& query) const override {
    int64_t period = first_period_;
    int64_t position = growth_ == 1 ? query.count % period : query.count;
    for (; position >= period; period *= growth_) {
      position -= period;
    }
    return along_cosine(query.initial_lr, least_, ratio(position, period));
  }

  bool is_chainable() const override { return false; }

 private:
  int64_t first_period_;
  int64_t growth_;
  double least_;
};

class OneCycleCurve final : public LrCurve {
 public:
  explicit OneCycleCurve(const Options& options)
      : peak_lr_(options, "max_lr", std::nullopt),
        total_(options.find<int64_t>("total_steps", kPositive)),
        rise_(options.get("pct_start", 0.3, Range::between(0, 1))),
        is_linear_(options.choice("anneal_strategy", {"cos", "linear"}) ==
                   "linear"),
        cycles_momentum_(options.get("cycle_momentum", true)),
        low_momentum_(options, "base_momentum", 0.85),
        high_momentum_(options, "max_momentum", 0.95),
        start_divisor_(options.get("div_factor", 25.0, kPositive)),
        end_divisor_(options.get("final_div_factor", 1e4, kPositive)),
        has_three_phases_(options.get("three_phase", false)) {
    if (options.contains("epochs") || options.contains("steps_per_epoch")) {
      total_ = total_.value_or(int64_t{options["epochs"].as<int>(kPositive)} *
                               options["steps_per_epoch"].as<int>(kPositive));
    }
  }

  double lr(const CurveQuery& query) const override {
    const double peak = peak_lr_.at(query.group, query.group_count);
    const double start = peak / start_divisor_;
    return along_cycle(query, start, peak, start / end_divisor_);
  }

  std::optional<double> momentum(const CurveQuery& query) const override {
    const double low = low_momentum_.at(query.group, query.group_count);
    const double high = high_momentum_.at(query.group, query.group_count);
    return cycles_momentum_ ? std::optional(along_cycle(query, high, low, high))
                            : std::nullopt;
  }

  bool is_chainable() const override { return false; }

 private:
  struct Corner {
    double count, value;
  };

  double along_cycle(const CurveQuery& query, double start, double at_top,
                     double end) const {
    const auto total = static_cast<double>(total_ ? *total_ : query.length());
    const double now = std::min(static_cast<double>(query.count), total - 1);
    const double top = (rise_ * total) - 1;

    std::vector<Corner> corners = {{0, start}, {top, at_top}};
    if (has_three_phases_) {
      corners.push_back({2 * top, start});
    }
    corners.push_back({total - 1, end});

    size_t phase = 1;
    while (phase + 1 < corners.size() && now > corners[phase].count) {
      ++phase;
    }
    const Corner& from = corners[phase - 1];
    const Corner& to = corners[phase];
    const double length = to.count - from.count;
    const double progress = length == 0 ? 1 : (now - from.count) / length;
    return is_linear_ ? std::lerp(from.value, to.value, progress)
                      : along_cosine(from.value, to.value, progress);
  }

  PerGroup peak_lr_;
  std::optional<int64_t> total_;
  double rise_;
  bool is_linear_;
  bool cycles_momentum_;
  PerGroup low_momentum_;
  PerGroup high_momentum_;
  double start_divisor_;
  double end_divisor_;
  bool has_three_phases_;
};

// A plateau only follows its curve during a warm-up.
constexpr std::array kCurves = {
    BuiltIn::of<ConstantCurve>("constant"),
    BuiltIn::of<StepCurve>("step"),
    BuiltIn::of<MultiStepCurve>("multi_step"),
    BuiltIn::of<ExponentialCurve>("exponential"),
    BuiltIn::of<LinearCurve>("linear"),
    BuiltIn::of<CosineCurve>("cosine"),
    BuiltIn::of<WarmRestartsCurve>("cosine_warm_restarts"),
    BuiltIn::of<OneCycleCurve>("one_cycle"),
    BuiltIn::of<ConstantCurve>("plateau"),
};

}  // namespace

std::span<const BuiltIn> built_in_curves() {
  return kCurves;
}

}  // namespace levin::detail
