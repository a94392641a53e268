#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>
#include <torch/nn/module.h>

#include <levin/core/nn.h>
#include <levin/core/tensors.h>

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

EvalModeGuard::EvalModeGuard(torch::nn::Module& module)
    : before_(submodules_of(module)) {
  module.eval();
}

EvalModeGuard::~EvalModeGuard() {
  // train() reaches down, so parents must come before their children.
  for (const auto& submodule : before_) {
    submodule.module->train(submodule.is_training);
  }
}

at::Tensor gradient_of(const at::Tensor& value, const at::Tensor& input,
                       bool differentiable) {
  at::Tensor gradient;
  if (value.requires_grad() && input.requires_grad()) {
    gradient = torch::autograd::grad({value}, {input}, {at::ones_like(value)},
                                     /*retain_graph=*/true, differentiable,
                                     /*allow_unused=*/true)[0];
  }
  return gradient.defined() ? gradient : at::zeros_like(input);
}

std::shared_ptr<void> on_gradient_ready(const at::Tensor& parameter,
                                        std::function<void()> hook) {
  using torch::autograd::variable_list;

  // A parameter only holds its accumulator weakly; the result keeps it alive.
  const auto accumulator = torch::autograd::impl::grad_accumulator(parameter);
  const auto key = accumulator->add_post_hook(
      std::make_unique<torch::autograd::utils::LambdaPostHook>(
          [hook = std::move(hook)](const variable_list& outputs,
                                   const variable_list& /*inputs*/) {
            hook();
            return outputs;
          }));
  return {nullptr,
          [accumulator, key](void*) { accumulator->del_post_hook(key); }};
}

bool exchange_anomaly_mode(bool enabled) {
  const bool before = torch::autograd::AnomalyMode::is_enabled();
  torch::autograd::AnomalyMode::set_enabled(enabled);
  return before;
}

}  // namespace levin::detail
