// What the tests of plugins share. None of them links a plugin: each is loaded
// from its .so file.
#pragma once

#include <levin/plugins/adversarial.h>
#include <levin/plugins/global_average_loss.h>

#include "support/testing.h"

namespace testing {

using levin::Context;
using levin::Registry;
using levin::Term;

inline fs::path fixture(const std::string& name) {
  return build_dir() / "tests/fixtures" / name / (name + ".so");
}

/// A tensor to take gradients with respect to.
inline Tensor variable(std::string_view text) {
  return placed(text).requires_grad_();
}

inline double number(const Tensor& scalar) {
  return scalar.item<double>();
}

inline Context float64_context(
    const levin::NamedTensors& parameters = levin::NamedTensors(),
    uint64_t seed = 0) {
  return Registry().context(
      {.parameters = parameters,
       .seed = seed,
       .tensor_options = torch::dtype(torch::kDouble).device(device())});
}

/// Makes a regularizer and calls it once, on the device.
inline Term penalty(std::string_view name, std::string_view options,
                    const Tensor& output, const Batch& data = {},
                    const Context& context = float64_context()) {
  return context.create<levin::Regularizer>(name, json(options))
      ->compute(placed(data), output.defined() ? output.to(device()) : output,
                context);
}

inline Tensor gradient(const Tensor& value, const Tensor& input) {
  if (!value.requires_grad()) {
    return torch::zeros_like(input);
  }
  return torch::autograd::grad({value}, {input}, {}, /*retain_graph=*/true)[0];
}

inline double metric_of(const Term& term, std::string_view name) {
  for (const auto& metric : term.metrics) {
    if (metric.name == name) {
      return number(metric.value);
    }
  }
  throw std::runtime_error("no metric " + std::string(name));
}

/// The largest gap between autograd's gradient of value() with respect to
/// `input` and central differences. A gradient of all zeros proves nothing, so
/// it counts as infinitely far off.
inline double slope_gap(const std::function<Tensor()>& value,
                        const Tensor& input) {
  constexpr double kNudge = 1e-6;
  const Tensor claimed = gradient(value(), input).flatten();
  const Tensor measured = torch::zeros_like(claimed);
  for (int64_t i = 0; i < claimed.numel(); ++i) {
    const Tensor element = input.detach().view(-1)[i];
    const double start = number(element);
    element.fill_(start + kNudge);
    const double above = number(value());
    element.fill_(start - kNudge);
    const double below = number(value());
    element.fill_(start);
    measured[i] = (above - below) / (2 * kNudge);
  }
  return measured.any().item<bool>() ? gap(claimed, measured) : INFINITY;
}

/// An adversary without layers: its logits are the samples times w, which is 1.
/// `heads` can turn them into something else.
inline levin::Network echo(
    const std::function<levin::NetworkOutput(const Tensor&)>& heads = {}) {
  const Tensor w = variable("1");
  levin::Network network;
  network.parameters.insert("w", w);
  network.forward = [w, heads](const Tensor& input, const Tensor&) {
    return heads ? heads(w * input)
                 : levin::NetworkOutput{.outputs = {w * input}};
  };
  return network;
}

inline std::shared_ptr<levin::AdversarialLoss> adversarial(
    const levin::Network& network, std::string_view options = "{}") {
  Context context = float64_context();
  context.offer("critic", network);
  return context.create<levin::AdversarialLoss>(
      "adversarial", json(options).with("adversary", "critic"));
}

}  // namespace testing
