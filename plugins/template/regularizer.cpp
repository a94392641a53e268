#include <levin/plugin.h>

namespace {

/// Penalises outputs that are larger than a limit.
class MyPlugin final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  explicit MyPlugin(const levin::Options& options)
      : limit_(options.get("limit", 1.0)) {}

  levin::Term compute(const levin::Batch& /*data*/, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    const auto excess = output.abs().sub(limit_).relu();
    return {.value = excess.square().mean(),
            .metrics = {{"largest", excess.max()}}};
  }

 private:
  double limit_;
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
