#include <torch/csrc/autograd/anomaly_mode.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/utils/lambda_post_hook.h>

#include <levin/support/autograd.h>

namespace levin::detail {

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

std::vector<at::Tensor> gradients_of(const at::Tensor& scalar,
                                     const std::vector<at::Tensor>& inputs) {
  std::vector<at::Tensor> wanted = inputs;
  std::erase_if(wanted,
                [](const auto& input) { return !input.requires_grad(); });

  std::vector<at::Tensor> gradients(inputs.size());
  if (scalar.requires_grad() && !wanted.empty()) {
    const auto found =
        torch::autograd::grad({scalar}, wanted, {}, /*retain_graph=*/true,
                              /*create_graph=*/false, /*allow_unused=*/true);
    for (size_t i = 0, next = 0; i < inputs.size(); ++i) {
      gradients[i] = inputs[i].requires_grad() ? found[next++] : at::Tensor();
    }
  }
  return gradients;
}

void forget_shape(const at::Tensor& parameter) {
  if (auto* meta = torch::autograd::impl::get_autograd_meta(parameter)) {
    meta->grad_accumulator_.reset();
  }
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

bool is_anomaly_mode_on() {
  return torch::autograd::AnomalyMode::is_enabled();
}

void set_anomaly_mode(bool enabled) {
  torch::autograd::AnomalyMode::set_enabled(
      enabled, torch::autograd::AnomalyMode::should_check_nan());
}

}  // namespace levin::detail
