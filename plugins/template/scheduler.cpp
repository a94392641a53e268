#include <cmath>

#include <levin/plugin.h>

namespace {

/// Lowers the rate with the inverse square root of the count.
class MyPlugin final : public levin::LrCurve {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  explicit MyPlugin(const levin::Options& options)
      : timescale_(options.get("timescale", 100.0, levin::Range::above(0))) {}

  double lr(const levin::CurveQuery& query) const override {
    const auto count = static_cast<double>(query.count);
    return query.initial_lr / std::sqrt(1 + (count / timescale_));
  }

 private:
  double timescale_;
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
