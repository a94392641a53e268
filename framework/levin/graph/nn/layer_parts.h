// What the shipped layers share.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <torch/nn/modules/linear.h>

#include <levin/graph/nn/message_passing.h>

namespace levin::detail {

/// Checks a layer's options, and registers its parts.
class LayerBuilder {
 public:
  LayerBuilder(torch::nn::Module& layer, std::string name)
      : layer_(layer), name_(std::move(name)) {}

  void check_size(std::string_view option, std::optional<int64_t> size) const;
  void check_channels(Channels in_channels, int64_t out_channels) const;
  void check_dropout(double dropout) const;
  void check_single(const Aggregation& aggr) const;
  [[noreturn]] void fail(std::string_view problem) const;

  torch::nn::Linear linear(const std::string& name, int64_t in, int64_t out,
                           bool bias) const;
  torch::nn::Linear glorot_linear(const std::string& name, int64_t in,
                                  int64_t out, bool bias = false) const;
  at::Tensor glorot(const std::string& name, at::IntArrayRef shape) const;

  /// Registers a bias of zeros. Returns an undefined tensor if none is wanted.
  at::Tensor bias(bool is_wanted, int64_t width) const;

 private:
  torch::nn::Module& layer_;
  std::string name_;
};

/// linear(input), with a clear Error for an input of the wrong shape.
at::Tensor projected(const torch::nn::Linear& linear, const at::Tensor& input,
                     std::string_view what);

/// The edges' attr() as a column of weights, or undefined.
at::Tensor edge_weights(const Edges& edges);

/// The edges' attr(), reshaped to a single column if it is a vector.
at::Tensor edge_features(const Edges& edges);

void refuse_edge_attr(const Edges& edges, std::string_view remedy);

/// a + b, where b may be undefined.
at::Tensor plus_optional(const at::Tensor& a, const at::Tensor& b);

}  // namespace levin::detail
