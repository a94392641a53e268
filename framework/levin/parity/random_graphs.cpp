#include <cmath>

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/parity/random_graphs.h>
#include <levin/support/random.h>

namespace levin {

Graph random_graph(const RandomGraphOptions& options) {
  const int64_t count = options.num_nodes;
  if (count < 1 || options.num_channels < 1 || options.edge_dim < 0 ||
      !std::isfinite(options.degree) || options.degree < 0) {
    throw Error(fmt::format(
        "random_graph: found {} nodes with {} channels, a degree of {} and an "
        "edge_dim of {}, expected at least 1, 1, 0 and 0",
        count, options.num_channels, options.degree, options.edge_dim));
  }
  const auto generator = detail::make_generator(options.seed);
  const auto uniform = [&](int64_t rows, int64_t columns) {
    return at::rand({rows, columns}, generator, at::kFloat);
  };

  // An edge is numbered source * count + target, so that repeats can be
  // dropped.
  const auto draws =
      std::llround(options.degree * static_cast<double>(count) / 2);
  const auto ends = at::randint(count, {2, draws}, generator, at::kLong);
  auto edges =
      at::cat({(ends[0] * count) + ends[1], (ends[1] * count) + ends[0]});
  edges = edges.masked_select(edges % (count + 1) != 0);
  edges = std::get<0>(at::_unique(edges, /*sorted=*/true));
  if (options.self_loops) {
    edges = at::cat({edges, at::arange(count, at::kLong) * (count + 1)});
  }

  const auto x = 1 - uniform(count, options.num_channels);
  Graph graph{.nodes = {{"x", x / x.sum(1, /*keepdim=*/true)}},
              .edges = {{"edge_index", at::stack({edges.floor_divide(count),
                                                  edges % count})}}};
  if (options.edge_dim > 0) {
    graph.edges.set("edge_attr", uniform(edges.size(0), options.edge_dim));
  }
  return graph;
}

HeteroGraph random_heterodata(uint64_t seed) {
  const auto generator = detail::make_generator(seed);
  HeteroGraph graph;
  const auto add_nodes = [&](const char* type, int64_t count, int64_t width) {
    graph.nodes[type].set("x",
                          at::randn({count, width}, generator, at::kFloat));
  };
  const auto add_edges = [&](const char* source, const char* target,
                             int64_t count) {
    const auto ends = [&](const char* type) {
      return at::randint(graph.nodes[type].size(), {count}, generator,
                         at::kLong);
    };
    graph.edges[{source, "to", target}].set(
        "edge_index", at::stack({ends(source), ends(target)}));
  };

  add_nodes("author", 6, 16);
  add_nodes("paper", 5, 12);
  add_nodes("term", 4, 3);
  add_edges("author", "author", 15);
  add_edges("author", "paper", 10);
  add_edges("paper", "term", 8);
  return graph;
}

}  // namespace levin
