#include <levin/plugin.h>

namespace {

/// The squared distance between the output and a batch field. To own and train
/// a network as well, override update(), save() and load().
class MyPlugin final : public levin::Loss {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  explicit MyPlugin(const levin::Options& options)
      : field_(options.get("target_field", "x")) {}

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    return {.value = output.sub(data[field_]).square().mean()};
  }

 private:
  std::string field_;
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
