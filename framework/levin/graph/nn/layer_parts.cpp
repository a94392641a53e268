#include <cmath>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/layer_parts.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

void fill_glorot(const at::Tensor& weight) {
  const double bound =
      std::sqrt(6.0 / static_cast<double>(weight.size(-2) + weight.size(-1)));
  weight.detach().uniform_(-bound, bound);
}

}  // namespace

void LayerBuilder::check_size(std::string_view option,
                              std::optional<int64_t> size) const {
  if (size && *size < 1) {
    fail(fmt::format("{} is {}, expected at least 1{}", option, *size,
                     *size == -1 ? ". Widths are not inferred" : ""));
  }
}

void LayerBuilder::check_channels(Channels in_channels,
                                  int64_t out_channels) const {
  check_size("in_channels", in_channels.source);
  check_size("in_channels", in_channels.target);
  check_size("out_channels", out_channels);
}

void LayerBuilder::check_dropout(double dropout) const {
  if (std::isnan(dropout) || dropout < 0 || dropout > 1) {
    fail(fmt::format("dropout is {}, expected 0 to 1", dropout));
  }
}

void LayerBuilder::check_single(const Aggregation& aggr) const {
  if (aggr.names().size() > 1) {
    fail(fmt::format("aggr is {}, expected one aggregation",
                     quoted_list(aggr.names())));
  }
}

void LayerBuilder::fail(std::string_view problem) const {
  throw Error(fmt::format("levin::{}: {}", name_, problem));
}

torch::nn::Linear LayerBuilder::linear(const std::string& name, int64_t in,
                                       int64_t out, bool bias) const {
  return layer_.register_module(
      name, torch::nn::Linear(torch::nn::LinearOptions(in, out).bias(bias)));
}

torch::nn::Linear LayerBuilder::glorot_linear(const std::string& name,
                                              int64_t in, int64_t out,
                                              bool bias) const {
  auto made = linear(name, in, out, bias);
  fill_glorot(made->weight);
  return made;
}

at::Tensor LayerBuilder::glorot(const std::string& name,
                                at::IntArrayRef shape) const {
  auto weight = layer_.register_parameter(name, torch::empty(shape));
  fill_glorot(weight);
  return weight;
}

at::Tensor LayerBuilder::bias(bool is_wanted, int64_t width) const {
  return is_wanted ? layer_.register_parameter("bias", torch::zeros({width}))
                   : at::Tensor();
}

at::Tensor projected(const torch::nn::Linear& linear, const at::Tensor& input,
                     std::string_view what) {
  const int64_t width = linear->weight.size(1);
  if (!input.defined() || input.dim() != 2 || input.size(1) != width) {
    throw Error(fmt::format("{} is {}, expected a matrix with {} columns", what,
                            describe(input), width));
  }
  return at::linear(input, linear->weight, linear->bias);
}

at::Tensor edge_weights(const Edges& edges) {
  const at::Tensor& weights = edges.attr();
  if (!weights.defined()) {
    return {};
  }
  if (weights.numel() != edges.size()) {
    throw Error(
        fmt::format("the edge weights are {}, expected one for each edge",
                    describe(weights)));
  }
  return weights.reshape({edges.size(), 1});
}

at::Tensor edge_features(const Edges& edges) {
  const at::Tensor& attr = edges.attr();
  return attr.defined() && attr.dim() == 1 ? attr.unsqueeze(1) : attr;
}

void refuse_edge_attr(const Edges& edges, std::string_view remedy) {
  if (edges.attr().defined()) {
    throw Error(fmt::format("edge_attr is {}, but would be ignored. {}",
                            describe(edges.attr()), remedy));
  }
}

at::Tensor plus_optional(const at::Tensor& a, const at::Tensor& b) {
  return b.defined() ? a + b : a;
}

}  // namespace levin::detail
