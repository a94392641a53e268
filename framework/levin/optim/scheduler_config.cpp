#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/optim/scheduler_config.h>

namespace levin::detail {
namespace {

/// Stands in for the fit's length while the options are checked.
constexpr int64_t kTrialCount = 1'000'000;

/// Only a share of 0 gives 0, so that a short fit loses no phase.
int64_t count_for(double share, int64_t whole) {
  return std::max<int64_t>(std::llround(share * static_cast<double>(whole)),
                           share > 0 ? 1 : 0);
}

}  // namespace

SchedulerConfig::SchedulerConfig(const Options& spec,
                                 const PluginFinder& plugins)
    : place(spec),
      maker(find_maker(PluginKind::kScheduler, spec.get<std::string>("name"),
                       spec["name"], plugins)),
      frequency(spec.get<int64_t>("frequency", 1, Range::at_least(1))),
      options_(spec["options"]) {
  read_warmup(spec);
  read_shares(spec["shares"]);

  // Reading the config's own options records the defaults that are taken.
  Course trial;
  if (shares_.empty()) {
    read_curve(options_, trial);
  } else {
    try_shares(spec["shares"], trial);
  }
  if (trial.plateau || trial.curve->needs_monitor()) {
    monitor = spec.get<std::string>("monitor");
  }

  // A few epochs would be too coarse a scale for shares.
  const bool prefers_steps =
      maker.name == "one_cycle" || (has_shares() && monitor.empty());
  steps_per_epoch =
      "epoch" == (prefers_steps ? spec.choice("interval", {"step", "epoch"})
                                : spec.choice("interval", {"epoch", "step"}));
  spec.reject_unknown_keys();
}

void SchedulerConfig::read_warmup(const Options& spec) {
  constexpr auto kFraction = Range::between(0, 1);
  const Options warmup = spec["warmup"];
  warmup_share_ = spec.find<double>("warmup_share", kFraction);
  if (warmup_share_ && warmup.has_value()) {
    warmup.fail(R"(cannot stand beside "warmup_share")");
  }

  if (warmup_share_) {
    warmup_start = spec.get("warmup_start_factor", 1.0 / 3, kFraction);
  } else if (spec.contains("warmup_start_factor")) {
    spec["warmup_start_factor"].fail(R"(only goes with "warmup_share")");
  } else if (warmup.has_value()) {
    warmup_steps_ = warmup["steps"].as<int64_t>(Range::at_least(0));
    warmup_start = warmup.get("start_factor", 1.0 / 3, kFraction);
  }
}

void SchedulerConfig::read_shares(const Options& shares) {
  constexpr Range kShare = {.low = 0, .high = 1, .excludes_low = true};
  for (const std::string& key : shares.keys()) {
    const Options share = shares[key];
    if (!share.has_value()) {
      continue;
    }
    if (options_.contains(key)) {
      share.fail(R"(is in "options" too. Keep one of the two)");
    }
    const bool is_list = share.type() == Options::Type::kList;
    shares_.push_back({.key = key,
                       .values = is_list
                                     ? share.as<std::vector<double>>(kShare)
                                     : std::vector{share.as<double>(kShare)},
                       .is_list = is_list});
  }
}

void SchedulerConfig::try_shares(const Options& shares, Course& trial) const {
  try {
    read_curve(options_for(kTrialCount), trial);
  } catch (const Error& error) {
    // An error about a count would point to a flag that the user never gave.
    const std::string message = error.what();
    for (const Share& share : shares_) {
      if (const auto flag = "--" + share.key + ": ";
          message.starts_with(flag)) {
        shares[share.key].fail(message.substr(flag.size()));
      }
    }
    throw;
  }
  accept_keys(options_);
}

Options SchedulerConfig::options_for(int64_t planned_count) const {
  Options options = options_.merged({});
  for (const Share& share : shares_) {
    std::vector<int64_t> counts;
    counts.reserve(share.values.size());
    for (const double value : share.values) {
      counts.push_back(count_for(value, planned_count));
    }
    options = options.with(share.key, share.is_list
                                          ? fmt::format("{}", counts)
                                          : fmt::format("{}", counts.front()));
  }
  return options;
}

void SchedulerConfig::read_curve(const Options& options, Course& into) const {
  if (maker.name == "plateau") {
    into.plateau.emplace(options);
  }
  into.curve = maker.make<LrCurve>(options);
  if (maker.name == "cosine") {
    into.least_lr = options.get("eta_min", 0.0);
  }
}

SchedulerConfig::Course SchedulerConfig::course_for(
    std::optional<int64_t> count) const {
  Course course{.warmup_steps = warmup_steps_};
  if (count) {
    if (warmup_share_) {
      course.warmup_steps = count_for(*warmup_share_, *count);
    }
    course.planned_count = std::max<int64_t>(*count - course.warmup_steps, 1);
  }
  read_curve(options_for(course.planned_count.value_or(0)), course);
  return course;
}

}  // namespace levin::detail
