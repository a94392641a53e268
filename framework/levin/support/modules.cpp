#include <algorithm>

#include <torch/nn/module.h>

#include <levin/core/tensors.h>
#include <levin/support/modules.h>

namespace levin::detail {
namespace {

void collect(torch::nn::Module& module, const std::string& name, int depth,
             std::vector<Submodule>& into) {
  into.push_back({.name = name,
                  .type = module.name(),
                  .depth = depth,
                  .module = &module,
                  .is_training = module.is_training()});
  for (const auto& child : module.named_children()) {
    collect(*child.value(),
            name.empty() ? child.key() : name + "." + child.key(), depth + 1,
            into);
  }
}

}  // namespace

NamedTensors parameters_of(const torch::nn::Module& module) {
  return only_defined(module.named_parameters());
}

NamedTensors buffers_of(const torch::nn::Module& module) {
  return only_defined(module.named_buffers());
}

NamedTensors weights_of(const torch::nn::Module& module) {
  NamedTensors weights = parameters_of(module);
  weights.update(buffers_of(module));
  return weights;
}

void move_module(torch::nn::Module& module, at::Device device,
                 std::optional<at::ScalarType> type) {
  // Module::to(type) would also turn counters into floats.
  for (const auto& item : weights_of(module)) {
    if (type && item->is_floating_point() && item->scalar_type() != *type) {
      item->mutable_grad().reset();
      item->set_data(item->detach().to(*type));
    }
  }
  module.to(device);
}

std::vector<Submodule> submodules_of(torch::nn::Module& module) {
  std::vector<Submodule> submodules;
  collect(module, "", 0, submodules);
  return submodules;
}

std::function<bool()> watch_modes(torch::nn::Module& module) {
  std::vector<std::pair<std::weak_ptr<torch::nn::Module>, bool>> modes;
  for (const auto& inner : module.modules(/*include_self=*/false)) {
    modes.emplace_back(inner, inner->is_training());
  }
  return [&module, own = module.is_training(), modes] {
    return module.is_training() == own &&
           std::ranges::all_of(modes, [](const auto& mode) {
             const auto inner = mode.first.lock();
             return inner && inner->is_training() == mode.second;
           });
  };
}

EvalModeGuard::EvalModeGuard(torch::nn::Module& module)
    : before_(submodules_of(module)) {
  module.eval();
}

EvalModeGuard::~EvalModeGuard() {
  set_modes(before_);
}

void set_modes(const std::vector<Submodule>& submodules) {
  // train() also sets a module's children, so parents must come first.
  for (const auto& submodule : submodules) {
    submodule.module->train(submodule.is_training);
  }
}

}  // namespace levin::detail
