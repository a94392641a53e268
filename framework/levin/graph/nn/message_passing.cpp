#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/message_passing.h>

namespace levin {

at::Tensor MessagePassing::forward(const NodeFeatures& x,
                                   const at::Tensor& edge_index,
                                   const at::Tensor& edge_attr) {
  try {
    return propagate(x, edges_of(x, edge_index, edge_attr));
  } catch (const Error& error) {
    fail(error.what());
  }
}

Edges MessagePassing::edges_of(const NodeFeatures& x,
                               const at::Tensor& edge_index,
                               const at::Tensor& edge_attr) const {
  const auto rows = [](const at::Tensor& features) {
    if (!features.defined() || features.dim() == 0) {
      throw Error(fmt::format("x is {}, expected a row for each node",
                              detail::describe(features)));
    }
    return features.size(0);
  };
  const int64_t sources = rows(x.source);
  const int64_t targets = x.target_count >= 0 ? x.target_count : rows(x.target);

  const bool flips = flow_ == Flow::kTargetToSource && edge_index.defined();
  return {flips ? edge_index.flip(0) : edge_index, sources, targets, edge_attr};
}

void MessagePassing::fail(std::string_view problem) const {
  std::string_view layer = name();
  if (layer.ends_with("Impl")) {
    layer.remove_suffix(4);
  }
  throw Error(fmt::format("{}: {}", layer, problem));
}

}  // namespace levin
