// What a scheduler derives from, be it built in or a plugin.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include <levin/core/api.h>
#include <levin/core/plugin_base.h>

namespace levin {

/// Where a schedule stands. Only Levin makes these, so later releases may add
/// fields at the end.
struct LEVIN_API CurveQuery {
  /// The scheduler's steps since the end of the warm-up, from 0.
  int64_t count = 0;

  /// The group's rate as it was configured.
  double initial_lr = 0;

  /// The group's position among those that this scheduler steers.
  size_t group = 0;
  size_t group_count = 1;

  /// The count at the end of the fit, if that is known.
  std::optional<int64_t> planned_count{};

  /// The same, for a curve that cannot do without it. If the fit has no known
  /// end, the user gets an error that says how to give it one.
  int64_t length() const;
};

/// A learning rate as a function of the step count, which makes it resumable
/// from that count alone. Levin adds the interval and the warm-up.
///
/// Plugins derive from this, so it can never change. Later abilities arrive
/// through CurveQuery and Plugin::extension.
class LEVIN_API LrCurve : public Plugin {
 public:
  static constexpr PluginKind kKind = PluginKind::kScheduler;
  ~LrCurve() override;

  /// It may be asked about any count, any number of times.
  virtual double lr(const CurveQuery& query) const = 0;

  /// The optimizer's momentum or first beta, if the curve cycles it.
  virtual std::optional<double> momentum(const CurveQuery& /*query*/) const {
    return std::nullopt;
  }

  /// Whether the schedule continues from a rate that was set by hand. If not,
  /// its next step replaces that rate.
  virtual bool is_chainable() const { return true; }

  /// A curve that needs a monitor is shown that logged value at each step after
  /// the warm-up. What it remembers of it belongs in save() and load().
  virtual bool needs_monitor() const { return false; }
  virtual void observe(double /*value*/) {}
};

}  // namespace levin
