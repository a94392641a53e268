#include <cmath>
#include <limits>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/train/checkpoint/monitor.h>

namespace levin::detail {
namespace {

class EarlyStopping final : public Monitor {
 public:
  static constexpr std::string_view name() { return "early_stopping"; }
  static constexpr std::string_view help() {
    return "Stops the fit when a logged value no longer improves.";
  }

  static OptionTable option_table() {
    return {
        {"monitor", "string", "", "The logged value to watch. Required."},
        {"mode", "string", R"("min")", "min or max: which way is better."},
        {"min_delta", "number", "0", "A gain must be above this to count."},
        {"patience", "integer", "3", "Checks without a gain before it stops."},
        {"strict", "boolean", "true", "Whether a missing value is an error."},
        {"check_finite", "boolean", "true",
         "Whether NaN or infinity stops it."},
        {"stopping_threshold", "number", "", "Stops once the value is better."},
        {"divergence_threshold", "number", "",
         "Stops once the value is worse."}};
  }

  explicit EarlyStopping(const Options& options)
      : place_(options["monitor"]),
        monitor_(place_.as<std::string>()),
        sign_(options.choice("mode", {"min", "max"}) == "min" ? 1 : -1),
        min_delta_(options.get("min_delta", 0.0, Range::at_least(0))),
        patience_(options.get<int64_t>("patience", 3, Range::at_least(0))),
        is_strict_(options.get("strict", true)),
        checks_finite_(options.get("check_finite", true)),
        stopping_threshold_(options.find<double>("stopping_threshold")),
        divergence_threshold_(options.find<double>("divergence_threshold")) {}

  // A run that had stopped stays stopped, unless the options now allow more.
  void on_train_start(Run& run) override {
    is_training_ = true;
    stop_if_due(run);
  }

  // A Stepper can also load a checkpoint after training has started.
  void on_load_checkpoint(Run& run, const StateDict& /*extra*/) override {
    if (is_training_) {
      stop_if_due(run);
    }
  }

  void check(const MonitorInput& input) override {
    if (!input.has_epoch_values() || input.config.fast_dev_run > 0 ||
        checked_at_ == input.progress.batches_in_all) {
      return;
    }

    const auto value = input.metrics.find_fresh(monitor_);
    if (!value) {
      if (is_strict_) {
        input.metrics.require(monitor_, place_);
      }
      return;
    }

    checked_at_ = input.progress.batches_in_all;
    latest_ = *value;
    if ((sign_ * latest_) + min_delta_ < signed_best_) {
      signed_best_ = sign_ * latest_;
      wait_ = 0;
    } else {
      ++wait_;
    }
    stop_if_due(input.run);
  }

  void save(StateDict& state) const override {
    state.set_number("best_score", sign_ * signed_best_);
    state.set_number("latest", latest_);
    state.set_integer("wait_count", wait_);
    state.set_integer("checked_at", checked_at_);
  }

  void load(const StateDict& state) override {
    signed_best_ = sign_ * state.number("best_score");
    latest_ = state.number("latest");
    wait_ = state.integer("wait_count");
    checked_at_ = state.integer("checked_at");
  }

 private:
  std::string reason_to_stop() const {
    if (checks_finite_ && !std::isfinite(latest_)) {
      return "which is not finite";
    }
    if (stopping_threshold_ && sign_ * latest_ < sign_ * *stopping_threshold_) {
      return "which is better than stopping_threshold";
    }
    if (divergence_threshold_ &&
        sign_ * latest_ > sign_ * *divergence_threshold_) {
      return "which is worse than divergence_threshold";
    }
    if (wait_ > 0 && wait_ >= patience_) {
      return fmt::format("and has not improved on {:.6g} in {} checks",
                         sign_ * signed_best_, wait_);
    }
    return "";
  }

  void stop_if_due(Run& run) {
    const auto reason = checked_at_ < 0 ? "" : reason_to_stop();
    if (reason.empty()) {
      return;
    }
    run.request_stop();
    if (!std::exchange(has_reported_, true) && run.group().rank() == 0) {
      notice(fmt::format("stopping early: {} is {:.6g}, {}", monitor_, latest_,
                         reason));
    }
  }

  Options place_;
  std::string monitor_;
  double sign_;  // a value times this is better if it is lower
  double min_delta_;
  int64_t patience_;
  bool is_strict_;
  bool checks_finite_;
  std::optional<double> stopping_threshold_;
  std::optional<double> divergence_threshold_;

  double signed_best_ = std::numeric_limits<double>::infinity();
  double latest_ = 0;
  int64_t wait_ = 0;
  int64_t checked_at_ = -1;  // in batches, so that no value is checked twice
  bool is_training_ = false;
  bool has_reported_ = false;
};

}  // namespace

void add_early_stopping(Registry& registry) {
  registry.add<EarlyStopping>();
}

}  // namespace levin::detail
