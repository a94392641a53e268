#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/dataset.h>
#include <levin/graph/store.h>
#include <levin/support/text.h>

namespace levin {
namespace {

detail::GraphStore select_checked(const detail::GraphStore& store,
                                  const detail::Ids& graphs) {
  for (const int64_t graph : graphs) {
    if (graph < 0 || graph >= store.size) {
      throw Error(fmt::format("there is no graph {} in a data set of {}", graph,
                              store.size));
    }
  }
  return store.select(graphs);
}

/// Converts one part of a single-graph store to the Batch that a Graph holds.
Batch unpacked(const detail::GraphPart& part) {
  Batch batch = part.attributes;
  if (part.is_edges) {
    detail::Ids ends;
    for (const auto& [source, target] : part.ends) {
      ends.insert(ends.end(), {source, target});
    }
    batch.set(
        "edge_index",
        detail::tensor_of_ids(ends).view({part.total(), 2}).t().contiguous());
  }
  batch.set_size(part.total());
  return batch;
}

template <typename AnyGraph>
AnyGraph with_graph_level_of(const detail::GraphStore& single, AnyGraph graph) {
  for (const auto& [name, rows] : single.attributes.fields()) {
    graph.graph.set(name, rows[0]);
  }
  for (const auto& [name, rows] : single.texts.fields()) {
    graph.texts[name] = texts_of(rows).front();
  }
  return graph;
}

}  // namespace

GraphDataset::GraphDataset() : GraphDataset(std::vector<Graph>()) {}

GraphDataset::GraphDataset(const std::vector<Graph>& graphs)
    : GraphDataset(detail::store_of(graphs)) {}

GraphDataset::GraphDataset(const std::vector<HeteroGraph>& graphs)
    : GraphDataset(detail::store_of(graphs)) {}

GraphDataset::GraphDataset(std::initializer_list<Graph> graphs)
    : GraphDataset(std::vector<Graph>(graphs)) {}

GraphDataset::GraphDataset(std::initializer_list<HeteroGraph> graphs)
    : GraphDataset(std::vector<HeteroGraph>(graphs)) {}

GraphDataset::GraphDataset(detail::GraphStore store)
    : store_(std::make_shared<detail::GraphStore>(std::move(store))) {}

int64_t GraphDataset::size() const {
  return store_->size;
}

const at::Tensor& GraphDataset::operator[](std::string_view field) const {
  detail::Names names;
  for (const auto& [name, tensor] : store_->fields()) {
    if (names.emplace_back(name) == field) {
      return *tensor;
    }
  }
  throw Error("the data set has " + detail::no_such("attribute", field, names));
}

bool GraphDataset::contains(std::string_view field) const {
  return store_->fields().contains(std::string(field));
}

GraphDataset GraphDataset::subset(const at::Tensor& indices) const {
  if (!indices.defined() || indices.dim() != 1 ||
      !at::isIntegralType(indices.scalar_type(), /*includeBool=*/false)) {
    throw Error(fmt::format("subset: found {}, expected a vector of integers",
                            detail::describe(indices)));
  }
  return GraphDataset(select_checked(*store_, detail::ids_of(indices)));
}

Graph GraphDataset::graph(int64_t index) const {
  if (store_->is_hetero) {
    throw Error("the graphs are heterogeneous. Call hetero_graph()");
  }
  const auto single = select_checked(*store_, {index});
  return with_graph_level_of(single, Graph{.nodes = unpacked(single.parts[0]),
                                           .edges = unpacked(single.parts[1])});
}

HeteroGraph GraphDataset::hetero_graph(int64_t index) const {
  if (!store_->is_hetero) {
    throw Error("the graphs are homogeneous. Call graph()");
  }
  const auto single = select_checked(*store_, {index});
  HeteroGraph graph;
  for (const auto& part : single.parts) {
    if (part.is_edges) {
      const auto path = detail::path_of(part.type);
      graph.edges[{path[0], path[1], path[2]}] = unpacked(part);
    } else {
      graph.nodes[part.type] = unpacked(part);
    }
  }
  return with_graph_level_of(single, std::move(graph));
}

}  // namespace levin
