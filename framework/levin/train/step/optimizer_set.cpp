#include <levin/optim/optimizer_parts.h>
#include <levin/plugin/context_data.h>
#include <levin/train/step/optimizer_set.h>

namespace levin::detail {

void OptimizerSet::configure(Trainable& model, const Context& context) {
  optimizers_ = model.configure_optimizers();
  if (config_.optimizer && !has_used_config_) {
    config_.json["optimizer"].fail(
        "would be ignored, since the module overrides configure_optimizers");
  }

  if (config_.lr_scheduler) {
    if (optimizers_.size() != 1 || optimizers_.front().parts().scheduler) {
      config_.lr_scheduler->place.fail(
          "needs configure_optimizers to return one optimizer without a "
          "scheduler");
    }
    optimizers_.front().parts().set_scheduler(*config_.lr_scheduler);
  }

  for (auto& optimizer : optimizers_) {
    optimizer.parts().exclude(context.data().host->claimed);
    if (optimizer.parameters().is_empty()) {
      throw Error(
          "the optimizer has no parameters. Register the module's layers with "
          "register_module, and its tensors with register_parameter");
    }
    optimizer.zero_grad();
  }
}

// The default optimizer only enters the resolved config if the module uses it.
// Otherwise that file would name an optimizer which the module ignores.
Optimizer OptimizerSet::from_config(const NamedTensors& parameters) {
  has_used_config_ = true;
  const OptimizerConfig config =
      config_.optimizer ? *config_.optimizer
                        : OptimizerConfig(config_.json["optimizer"]);
  return Optimizer(
      std::make_shared<OptimizerParts>(make_algorithm(config, parameters)));
}

void OptimizerSet::plan_schedulers(std::optional<int64_t> epochs,
                                   std::optional<int64_t> steps) const {
  for (const Optimizer& optimizer : optimizers_) {
    if (auto& scheduler = optimizer.parts().scheduler) {
      scheduler->plan(epochs, steps);
    }
  }
}

}  // namespace levin::detail
