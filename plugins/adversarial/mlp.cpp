#include "mlp.h"

#include <cmath>

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/one_hot.h>

namespace adversarial {
namespace {

/// Flattens each sample to a row. This also works for scalar samples and for an
/// empty batch.
at::Tensor as_rows(const at::Tensor& samples) {
  return samples.unsqueeze(-1).flatten(1);
}

struct Mlp {
  std::vector<at::Tensor> parameters;  // a weight and a bias for each layer
  double negative_slope;
  int64_t classes;

  at::Tensor joined(const at::Tensor& input,
                    const at::Tensor& condition) const {
    auto rows = as_rows(input);
    if (condition.defined()) {
      const auto extra = classes > 0
                             ? at::one_hot(condition.to(at::kLong), classes)
                             : condition;
      rows = at::cat({rows, as_rows(extra).to(rows.scalar_type())}, 1);
    }
    if (rows.size(1) != parameters.front().size(1)) {
      throw levin::Error(
          c10::str("a sample and its condition have ", rows.size(1),
                   " values, but the adversary's \"in_features\" is ",
                   parameters.front().size(1)));
    }
    return rows;
  }

  levin::NetworkOutput operator()(const at::Tensor& input,
                                  const at::Tensor& condition) const {
    at::Tensor rows = joined(input, condition);
    std::vector<at::Tensor> features;
    for (size_t i = 0; i < parameters.size(); i += 2) {
      rows = at::linear(rows, parameters[i], parameters[i + 1]);
      if (i + 2 < parameters.size()) {
        rows = features.emplace_back(at::leaky_relu(rows, negative_slope));
      }
    }
    return {.outputs = {rows}, .features = {features}};
  }
};

}  // namespace

levin::Network make_mlp(const levin::Options& spec,
                        const levin::Context& context) {
  constexpr auto kPositive = levin::Range::at_least(1);
  spec.choice("name", {"mlp"});
  const levin::Options options = spec["options"];

  auto widths = options.get<std::vector<int64_t>>("hidden", {128}, kPositive);
  widths.insert(widths.begin(), options["in_features"].as<int64_t>(kPositive));
  widths.push_back(1);

  // The weights are initialized as in torch::nn::Linear, but are drawn from the
  // plugin's own generator.
  const auto device = context.tensor_options().device();
  const auto type = context.tensor_options().dtype().toScalarType();
  levin::Network network;
  for (size_t layer = 0; layer + 1 < widths.size(); ++layer) {
    const double bound = 1 / std::sqrt(widths[layer]);
    const auto add = [&](const char* name, c10::IntArrayRef shape) {
      const auto values = at::empty(shape, at::kDouble)
                              .uniform_(-bound, bound, context.generator());
      network.parameters.insert(c10::str(layer, ".", name),
                                values.to(device, type).requires_grad_());
    };
    add("weight", {widths[layer + 1], widths[layer]});
    add("bias", {widths[layer + 1]});
  }

  network.forward = Mlp{
      .parameters = network.parameters.values(),
      .negative_slope = options.get("negative_slope", 0.2),
      .classes =
          options.find<int64_t>("condition_classes", kPositive).value_or(0)};
  return network;
}

}  // namespace adversarial
