#include <map>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/optim/optimizer_parts.h>

namespace levin::detail {
namespace {

class LrMonitor final : public Callback {
 public:
  static constexpr std::string_view name() { return "lr_monitor"; }
  static constexpr std::string_view help() {
    return "Logs each parameter group's learning rate, as lr-Adam or "
           "lr-Adam/pg1.";
  }

  static OptionTable option_table() {
    return {{"logging_interval", "string", R"("step")", "step or epoch."}};
  }

  explicit LrMonitor(const Options& options)
      : per_step_(options.choice("logging_interval", {"step", "epoch"}) ==
                  "step") {}

  void on_train_epoch_start(Run& run) override {
    if (!per_step_) {
      log_rates(run);
    }
  }

  void on_train_batch_start(Run& run, const Batch& /*batch*/) override {
    if (per_step_) {
      log_rates(run);
    }
  }

 private:
  static void log_rates(Run& run) {
    std::map<std::string, int> seen;
    for (const Optimizer& optimizer : run.optimizers()) {
      std::string name = "lr-" + optimizer.parts().algorithm->class_name();
      if (const int earlier = seen[name]++; earlier > 0) {
        name += fmt::format("-{}", earlier);
      }
      // A maximum passes the rate through exactly, where a mean would round it.
      for (size_t group = 0; group < optimizer.group_count(); ++group) {
        run.log(optimizer.group_count() == 1
                    ? name
                    : fmt::format("{}/pg{}", name, group + 1),
                optimizer.lr(group), {.reduce = Reduction::kMax});
      }
    }
  }

  bool per_step_;
};

}  // namespace

void add_lr_monitor(Registry& registry) {
  registry.add<LrMonitor>();
}

}  // namespace levin::detail
