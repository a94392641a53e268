#include <fmt/format.h>

#include <levin/loader/plugin_catalog.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/plugin/context_data.h>
#include <levin/train/step/optimizer_set.h>

namespace levin::detail {

void OptimizerSet::configure(Trainable& model, const Context& context) {
  optimizers_ = model.configure_optimizers();
  if (!config_.optimizers.empty() && !has_used_config_) {
    config_
        .json[config_.json.contains("optimizer") ? "optimizer" : "optimizers"]
        .fail(
            "would be ignored, since the module overrides "
            "configure_optimizers");
  }
  if (config_.lr_scheduler) {
    add_shared_scheduler(*config_.lr_scheduler);
  }

  for (auto& optimizer : optimizers_) {
    optimizer.parts().exclude(context.data().host->claimed);
    if (optimizer.parameters().is_empty()) {
      throw Error(
          "the optimizer has no parameters. Register the module's layers with "
          "register_module, and its tensors with register_parameter");
    }
    optimizer.zero_grad();
    optimizer.parts().algorithm->check_parameters();
    if (!optimizer.parts().plugins) {
      optimizer.parts().plugins = finder_for(config_.registry.catalog());
    }
  }
  if (model.automatic_optimization()) {
    check_suit_automatic(context.parameters());
  }
}

void OptimizerSet::shard(const Group& ranks) const {
  const bool shards = config_.trainer.shard_optimizer && ranks.size() > 1;
  for (const Optimizer& optimizer : optimizers_) {
    const Group before = optimizer.parts().algorithm->sharded_over();
    if (before.size() > 1 &&
        (before.size() != ranks.size() || before.rank() != ranks.rank())) {
      throw Error(fmt::format(
          "the optimizer \"{}\" is still sharded over the {} ranks of an "
          "earlier fit, but this one has {}. Make a new optimizer, and resume "
          "from a checkpoint",
          optimizer.name(), before.size(), ranks.size()));
    }
    if (shards &&
        !optimizer.parts().algorithm->shard(ranks,
                                            config_.trainer.bucket_bytes()) &&
        ranks.rank() == 0) {
      warn(fmt::format(
          "trainer.shard_optimizer: every rank keeps all the state of \"{}\". "
          "Levin can only divide an optimizer that is chosen by name, and is "
          "elementwise or a TensorwiseRule",
          optimizer.name()));
    }
  }
}

void OptimizerSet::add_shared_scheduler(const SchedulerConfig& scheduler) {
  const bool is_listed = config_.json.contains("optimizers");
  bool is_used = false;
  for (const Optimizer& optimizer : optimizers_) {
    if (optimizer.parts().has_unscheduled_group() &&
        (is_listed || optimizers_.size() == 1)) {
      optimizer.parts().set_scheduler(scheduler);
      is_used = true;
    }
  }
  if (!is_used) {
    scheduler.place.fail(
        has_used_config_
            ? "would be ignored, since every optimizer or group has its own"
            : "needs configure_optimizers to return one optimizer "
              "without a scheduler");
  }
}

void OptimizerSet::check_suit_automatic(const NamedTensors& parameters) const {
  const size_t expected = std::max<size_t>(config_.optimizers.size(), 1);
  if (optimizers_.size() != expected) {
    throw Error(fmt::format(
        "configure_optimizers returned {} optimizers, expected {}. For any "
        "other number, override "
        "automatic_optimization() to return false",
        optimizers_.size(), expected == 1 ? "one" : std::to_string(expected)));
  }
  if (config_.json.contains("optimizers")) {
    check_all_taken(parameters, parameters_in(optimizers_),
                    config_.json["optimizers"]);
  }
}

// The default optimizer only enters the resolved config if the module uses it.
// Otherwise that file would name an optimizer which the module ignores.
std::vector<Optimizer> OptimizerSet::from_config(
    const NamedTensors& parameters) {
  has_used_config_ = true;
  std::vector<OptimizerEntry> entries = config_.optimizers;
  if (entries.empty()) {
    entries.push_back(
        {.optimizer = OptimizerConfig(config_.json["optimizer"],
                                      finder_for(config_.registry.catalog()))});
  }

  const std::vector<NamedTensors> shares =
      share_out(parameters, entries, config_.json["optimizers"]);
  std::vector<Optimizer> made;
  for (size_t i = 0; i < entries.size(); ++i) {
    const auto parts =
        std::make_shared<OptimizerParts>(entries[i].optimizer, shares[i]);
    if (const auto& scheduler = entries[i].lr_scheduler) {
      parts->set_scheduler(*scheduler);
    }
    made.emplace_back(parts);
  }
  return made;
}

void OptimizerSet::plan_schedulers(std::optional<int64_t> epochs,
                                   std::optional<int64_t> steps) const {
  for (const Optimizer& optimizer : optimizers_) {
    optimizer.parts().plan({.epochs = epochs, .steps = steps});
  }
}

}  // namespace levin::detail
