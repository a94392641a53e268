#include <ATen/ops/zeros_like.h>

#include <levin/plugin.h>

namespace {

/// Moves each weight by the sign of its mean gradient.
class MyPlugin final : public levin::UpdateRule {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  explicit MyPlugin(const levin::Options& options)
      : momentum_(options.get("momentum", 0.9, levin::Range::between(0, 1))) {}

  levin::NamedTensors initial_state(const at::Tensor& weight) const override {
    return {{"mean", at::zeros_like(weight)}};
  }

  void update(levin::Update& update) override {
    for (size_t i = 0; i < update.parameters().size(); ++i) {
      const at::Tensor& mean = update.state("mean")[i];
      mean.lerp_(update.gradients()[i], 1 - momentum_);
      update.parameters()[i].sub_(mean.sign(), update.lr());
    }
  }

  // Return false if one weight's step depends on others, as it does on a norm.
  bool is_elementwise() const override { return true; }

 private:
  double momentum_;
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
