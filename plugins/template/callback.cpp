#include <levin/plugin.h>

namespace {

/// Stops the fit once the training loss is low enough.
class MyPlugin final : public levin::Callback {
 public:
  static constexpr std::string_view name() { return "my_plugin"; }

  explicit MyPlugin(const levin::Options& options)
      : goal_(options.get("goal", 0.01)) {}

  void on_train_epoch_end(levin::Run& run) override {
    if (const auto loss = run.metric("train_loss"); loss && *loss < goal_) {
      run.request_stop();
    }
  }

 private:
  double goal_;
};

}  // namespace

LEVIN_PLUGIN(MyPlugin)
