#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include <levin/optim/curves.h>

namespace levin::detail {
namespace {

constexpr auto kPositive = Range::above(0);

double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

double along_cosine(double from, double to, double progress) {
  return to + ((from - to) * (1 + std::cos(std::numbers::pi * progress)) / 2);
}

/// A curve that multiplies the initial rate by factor(count).
template <typename Factor>
Curve scaled_by(Factor factor) {
  return [factor = std::move(factor)](const CurveQuery& query) {
    return CurvePoint{.lr = query.initial_lr * factor(query.count)};
  };
}

Curve step_curve(const Options& options, PerGroupReader& /*per_group*/) {
  return scaled_by(
      [size = options["step_size"].as<int64_t>(kPositive),
       gamma = options.get("gamma", 0.1, kPositive)](int64_t count) {
        const int64_t drops = count / size;
        return std::pow(gamma, drops);
      });
}

Curve multi_step_curve(const Options& options, PerGroupReader& /*per_group*/) {
  return scaled_by(
      [milestones = options.get<std::vector<int64_t>>("milestones"),
       gamma = options.get("gamma", 0.1, kPositive)](int64_t count) {
        return std::pow(
            gamma, std::ranges::count_if(
                       milestones, [&](int64_t at) { return at <= count; }));
      });
}

Curve exponential_curve(const Options& options, PerGroupReader& /*per_group*/) {
  return scaled_by([gamma = options["gamma"].as<double>(kPositive)](
                       int64_t count) { return std::pow(gamma, count); });
}

Curve linear_curve(const Options& options, PerGroupReader& /*per_group*/) {
  constexpr auto kFactor = Range::between(0, 1);
  return scaled_by([start = options.get("start_factor", 1.0 / 3, kFactor),
                    end = options.get("end_factor", 1.0, kFactor),
                    total = options.get<int64_t>("total_iters", 5, kPositive)](
                       int64_t count) {
    return std::lerp(start, end, ratio(std::min(count, total), total));
  });
}

Curve cosine_curve(const Options& options, PerGroupReader& /*per_group*/) {
  return [period = options["T_max"].as<int64_t>(kPositive),
          least = options.get("eta_min", 0.0)](const CurveQuery& query) {
    return CurvePoint{.lr = along_cosine(query.initial_lr, least,
                                         ratio(query.count, period))};
  };
}

Curve warm_restarts_curve(const Options& options,
                          PerGroupReader& /*per_group*/) {
  return [first_period = options["T_0"].as<int64_t>(kPositive),
          growth = options.get<int64_t>("T_mult", 1, kPositive),
          least = options.get("eta_min", 0.0)](const CurveQuery& query) {
    int64_t period = first_period;
    int64_t position = growth == 1 ? query.count % period : query.count;
    for (; position >= period; period *= growth) {
      position -= period;
    }
    return CurvePoint{
        .lr = along_cosine(query.initial_lr, least, ratio(position, period))};
  };
}

class OneCycle {
 public:
  OneCycle(const Options& options, PerGroupReader& per_group)
      : options_(options),
        peak_lr_(per_group.read(options, "max_lr", std::nullopt)),
        total_(options.find<int64_t>("total_steps", kPositive)),
        rise_(options.get("pct_start", 0.3, Range::between(0, 1))),
        is_linear_(options.choice("anneal_strategy", {"cos", "linear"}) ==
                   "linear"),
        cycles_momentum_(options.get("cycle_momentum", true)),
        low_momentum_(per_group.read(options, "base_momentum", 0.85)),
        high_momentum_(per_group.read(options, "max_momentum", 0.95)),
        start_divisor_(options.get("div_factor", 25.0, kPositive)),
        end_divisor_(options.get("final_div_factor", 1e4, kPositive)),
        has_three_phases_(options.get("three_phase", false)) {
    if (options.contains("epochs") || options.contains("steps_per_epoch")) {
      total_ = total_.value_or(int64_t{options["epochs"].as<int>(kPositive)} *
                               options["steps_per_epoch"].as<int>(kPositive));
    }
  }

  CurvePoint operator()(const CurveQuery& query) const {
    const auto total = total_ ? total_ : query.planned_count;
    if (!total) {
      options_["total_steps"].fail(
          "is required, since the length of this run is not known");
    }
    const auto last = static_cast<double>(*total - 1);
    const double now = std::min(static_cast<double>(query.count), last);

    const double peak = peak_lr_[query.group];
    const double start = peak / start_divisor_;
    const double low = low_momentum_[query.group];
    const double high = high_momentum_[query.group];
    const double top = (rise_ * static_cast<double>(*total)) - 1;

    std::vector<Corner> corners = {{0, start, high}, {top, peak, low}};
    if (has_three_phases_) {
      corners.push_back({2 * top, start, high});
    }
    corners.push_back({last, start / end_divisor_, high});

    size_t phase = 1;
    while (phase + 1 < corners.size() && now > corners[phase].count) {
      ++phase;
    }
    return between(corners[phase - 1], corners[phase], now);
  }

 private:
  struct Corner {
    double count, lr, momentum;
  };

  CurvePoint between(const Corner& from, const Corner& to, double now) const {
    const double length = to.count - from.count;
    const double progress = length == 0 ? 1 : (now - from.count) / length;
    const auto anneal = [&](double a, double b) {
      return is_linear_ ? std::lerp(a, b, progress)
                        : along_cosine(a, b, progress);
    };
    return {.lr = anneal(from.lr, to.lr),
            .momentum = cycles_momentum_
                            ? std::optional(anneal(from.momentum, to.momentum))
                            : std::nullopt};
  }

  Options options_;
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

Curve one_cycle_curve(const Options& options, PerGroupReader& per_group) {
  return OneCycle(options, per_group);
}

Curve constant_curve(const Options& /*options*/,
                     PerGroupReader& /*per_group*/) {
  return scaled_by([](int64_t /*count*/) { return 1.0; });
}

// A plateau only follows its curve during a warm-up.
constexpr auto kCurves = std::to_array<CurveKind>({
    {"constant", constant_curve},
    {"step", step_curve},
    {"multi_step", multi_step_curve},
    {"exponential", exponential_curve},
    {"linear", linear_curve},
    {"cosine", cosine_curve},
    {"cosine_warm_restarts", warm_restarts_curve, /*is_chainable=*/false},
    {"one_cycle", one_cycle_curve, /*is_chainable=*/false},
    {"plateau", constant_curve},
});

}  // namespace

std::span<const CurveKind> curve_kinds() {
  return kCurves;
}

}  // namespace levin::detail
