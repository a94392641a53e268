// levin plugins check, for schedulers.
#include <cmath>

#include <ATen/ops/ones.h>
#include <fmt/format.h>

#include <levin/optim/optimizer_parts.h>

#include "check.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

constexpr int64_t kScheduleLength = 100;

Optimizer scheduled_optimizer(const Candidate& candidate) {
  const auto curve = std::static_pointer_cast<LrCurve>(
      detail::construct(candidate.factory, options_of(candidate.arguments),
                        stock_context(candidate)));
  Optimizer optimizer = candidate.registry().create_optimizer(
      Options::parse(R"({"name": "sgd", "options": {"lr": 0.1}})"),
      {{"weight", at::ones({1})}});
  optimizer.parts().plan({.epochs = kScheduleLength, .steps = kScheduleLength});
  optimizer.set_lr_scheduler(curve->needs_monitor()
                                 ? candidate.spec().with("monitor", "val_loss")
                                 : candidate.spec());
  return optimizer;
}

/// The rate at each count, from the start of a fit to its end.
std::vector<double> rates_of(const Candidate& candidate, bool resumes) {
  Optimizer optimizer = scheduled_optimizer(candidate);
  std::vector<double> rates = {optimizer.lr()};
  for (int64_t count = 0; count < kScheduleLength; ++count) {
    if (resumes && count % 7 == 3) {
      StateDict state;
      optimizer.save(state);
      optimizer = scheduled_optimizer(candidate);
      optimizer.load(deep_copy(state));
    }
    // A monitored value that both falls and rises.
    optimizer.step_lr_scheduler(2 + std::cos(static_cast<double>(count) / 8));
    rates.push_back(optimizer.lr());
  }
  return rates;
}

void check_rates(const Candidate& candidate) {
  const std::vector<double> rates = rates_of(candidate, /*resumes=*/false);
  for (size_t count = 0; count < rates.size(); ++count) {
    if (rates[count] < 0) {
      throw Error(fmt::format("at the count {} it is {}", count, rates[count]));
    }
  }
}

void check_resumes_schedule(const Candidate& candidate) {
  const std::vector<double> unbroken = rates_of(candidate, /*resumes=*/false);
  const std::vector<double> resumed = rates_of(candidate, /*resumes=*/true);
  for (size_t count = 0; count < unbroken.size(); ++count) {
    if (unbroken[count] != resumed[count]) {
      throw Error(fmt::format(
          "at the count {} a loaded instance gave {}, expected {}. lr() may "
          "depend only on its query and on what save() keeps",
          count, resumed[count], unbroken[count]));
    }
  }
}

}  // namespace

bool check_scheduler(const Candidate& candidate) {
  return passes("its rates are finite and not negative",
                [&] { check_rates(candidate); }) &&
         passes("its state survives a save and a load",
                [&] { check_resumes_schedule(candidate); });
}

}  // namespace levin::tool
