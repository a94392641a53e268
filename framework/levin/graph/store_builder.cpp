// Checks a user's graphs, and joins them into a GraphStore.
#include <algorithm>
#include <set>

#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/store.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

constexpr std::string_view kEdgeIndex = "edge_index";

void check_graph_name(std::string_view what, const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos) {
    throw Error(fmt::format(
        "the {} \"{}\" cannot be used, expected a name without \"/\"", what,
        name));
  }
}

/// Concatenates one level's attributes, graph by graph. The first graph with
/// rows or attributes at that level sets the names, types and shapes that the
/// others must match.
class AttributeJoiner {
 public:
  explicit AttributeJoiner(std::string level) : level_(std::move(level)) {}

  void add(const Batch& attributes, int64_t rows) {
    if (rows == 0 && attributes.fields().empty()) {
      return;
    }
    if (!model_) {
      model_ = attributes;
    }
    check_names(attributes);
    for (const auto& [name, tensor] : attributes.fields()) {
      check_shape(name, tensor, rows);
      pieces_[name].push_back(tensor.detach().cpu());
    }
  }

  Batch joined() const {
    Batch all;
    for (const auto& [name, pieces] : pieces_) {
      all.set(name, at::cat(pieces).contiguous());
    }
    return all;
  }

 private:
  static Names names_in(const Batch& attributes) {
    Names names;
    for (const auto& field : attributes.fields()) {
      names.push_back(field.first);
    }
    std::ranges::sort(names);
    return names;
  }

  void check_names(const Batch& attributes) const {
    if (names_in(attributes) != names_in(*model_)) {
      throw Error(fmt::format(
          "the attributes of the {} are {}, expected {} as in earlier graphs",
          level_, quoted_list(names_in(attributes)),
          quoted_list(names_in(*model_))));
    }
  }

  void check_shape(const std::string& name, const at::Tensor& tensor,
                   int64_t rows) const {
    if (tensor.dim() == 0 || tensor.size(0) != rows) {
      throw Error(
          fmt::format("\"{}\" is {}, expected a row for each of the {} {}",
                      name, describe(tensor), rows, level_));
    }
    const at::Tensor& model = (*model_)[name];
    if (tensor.scalar_type() != model.scalar_type() ||
        tensor.sizes().slice(1) != model.sizes().slice(1)) {
      throw Error(fmt::format(
          "\"{}\" of the {} has rows of {}, expected {} as in earlier graphs",
          name, level_, describe(tensor.new_empty(tensor.sizes().slice(1))),
          describe(model.new_empty(model.sizes().slice(1)))));
    }
  }

  std::string level_;
  std::optional<Batch> model_;
  std::map<std::string, std::vector<at::Tensor>> pieces_;
};

class StoreBuilder {
 public:
  explicit StoreBuilder(GraphStore layout) : store_(std::move(layout)) {
    for (const GraphPart& part : store_.parts) {
      joiners_.emplace_back(part.description());
    }
  }

  /// `parts` has the graph's Batch for each part of the store.
  void add(const std::vector<Batch>& parts, const Batch& attributes,
           const std::map<std::string, std::string>& texts) {
    try {
      for (size_t i = 0; i < parts.size(); ++i) {
        store_.parts[i].is_edges ? add_edges(i, parts[i])
                                 : add_rows(i, parts[i], parts[i].size());
      }
      add_graph_level(attributes, texts);
    } catch (const Error& error) {
      throw Error(fmt::format("graph {}: {}", store_.size, error.what()));
    }
    ++store_.size;
  }

  GraphStore finish() {
    for (size_t i = 0; i < joiners_.size(); ++i) {
      store_.parts[i].attributes = joiners_[i].joined();
    }
    store_.attributes = graph_joiner_.joined();
    for (const auto& [name, texts] : texts_) {
      store_.texts.set(name, table_of(texts));
    }
    check_fields_are_distinct();
    return std::move(store_);
  }

 private:
  void add_rows(size_t index, const Batch& attributes, int64_t rows) {
    joiners_[index].add(attributes, rows);
    GraphPart& part = store_.parts[index];
    part.offsets.push_back(part.total() + rows);
  }

  void add_edges(size_t index, const Batch& edges) {
    GraphPart& part = store_.parts[index];
    if (edges.fields().empty()) {
      add_rows(index, edges, 0);
      return;
    }

    const auto pairs =
        edges.contains(kEdgeIndex) ? edges[kEdgeIndex] : at::Tensor();
    if (!pairs.defined() || pairs.dim() != 2 || pairs.size(0) != 2 ||
        !at::isIntegralType(pairs.scalar_type(), /*includeBool=*/false)) {
      throw Error(fmt::format("\"{}\" is {}, expected integers as [2, edges]",
                              part.field(kEdgeIndex),
                              pairs.defined() ? describe(pairs) : "missing"));
    }
    const int64_t count = pairs.size(1);
    const Ids ends = ids_of(pairs);
    for (int64_t edge = 0; edge < count; ++edge) {
      part.ends.push_back({ends[edge], ends[count + edge]});
      check_last_edge(part, edge);
    }

    Batch attributes;
    for (const auto& [name, tensor] : edges.fields()) {
      if (name != kEdgeIndex) {
        attributes.set(name, tensor);
      }
    }
    add_rows(index, attributes, count);
  }

  void check_last_edge(const GraphPart& part, int64_t edge) const {
    for (size_t side = 0; side < 2; ++side) {
      const GraphPart& nodes = store_.parts[part.end_parts[side]];
      const int64_t node = part.ends.back()[side];
      if (node < 0 || node >= nodes.count(store_.size)) {
        throw Error(fmt::format(
            "edge {} of \"{}\" {} node {}, but there are {} {}", edge,
            part.field(kEdgeIndex), side == 0 ? "starts at" : "ends at", node,
            nodes.count(store_.size), nodes.description()));
      }
    }
  }

  void add_graph_level(const Batch& attributes,
                       const std::map<std::string, std::string>& texts) {
    Batch rows;
    for (const auto& [name, tensor] : attributes.fields()) {
      rows.set(name, tensor.unsqueeze(0));
    }
    graph_joiner_.add(rows, 1);

    // A graph that lacks a text gets an empty one.
    for (const auto& [name, text] : texts) {
      texts_[name].resize(store_.size);
      texts_[name].push_back(text);
    }
  }

  at::Tensor table_of(const Names& texts) const {
    const auto width =
        std::ssize(std::ranges::max(texts, {}, &std::string::size));
    auto table = at::zeros({store_.size, width}, at::kByte);
    for (int64_t row = 0; row < std::ssize(texts); ++row) {
      std::ranges::copy(texts[row],
                        table.mutable_data_ptr<uint8_t>() + (row * width));
    }
    return table;
  }

  /// A batch puts the attributes of all levels and its own fields, such as
  /// "ptr", in one namespace, so their names must not collide.
  void check_fields_are_distinct() const {
    std::set<std::string> taken = {"graphs_mask"};
    const auto take = [&](const GraphPart& part, const Batch& attributes) {
      for (const auto& [name, tensor] : attributes.fields()) {
        check_graph_name("attribute", name);
        if (!taken.insert(part.field(name)).second) {
          throw Error(fmt::format(
              "a batch would have two fields named \"{}\". Rename the "
              "attribute",
              part.field(name)));
        }
      }
    };

    for (const GraphPart& part : store_.parts) {
      for (const auto& name : part.is_edges
                                  ? Names{"edge_index", "edges_mask"}
                                  : Names{"batch", "ptr", "nodes_mask"}) {
        taken.insert(part.field(name));
      }
    }
    for (const GraphPart& part : store_.parts) {
      take(part, part.attributes);
    }
    take({}, store_.attributes);
    take({}, store_.texts);
  }

  GraphStore store_;
  std::vector<AttributeJoiner> joiners_;
  AttributeJoiner graph_joiner_{"graph"};
  std::map<std::string, Names> texts_;
};

template <typename Type>
Batch batch_or_empty(const std::map<Type, Batch>& batches, const Type& type) {
  const auto found = batches.find(type);
  return found == batches.end() ? Batch() : found->second;
}

GraphStore layout_of(const std::set<std::string>& node_types,
                     const std::set<EdgeType>& edge_types) {
  GraphStore layout{.is_hetero = true};
  for (const auto& type : node_types) {
    check_graph_name("node type", type);
    layout.parts.push_back({.type = type});
  }

  const Names names(node_types.begin(), node_types.end());
  for (const auto& type : edge_types) {
    check_graph_name("relation", type.relation);
    const auto part_of = [&](const std::string& end) -> size_t {
      if (!node_types.contains(end)) {
        throw Error(fmt::format("the edge type \"{}\": {}", name_of(type),
                                no_such("node type", end, names)));
      }
      return std::ranges::find(names, end) - names.begin();
    };
    layout.parts.push_back(
        {.type = name_of(type),
         .is_edges = true,
         .end_parts = {part_of(type.source), part_of(type.target)}});
  }
  return layout;
}

}  // namespace

GraphStore store_of(const std::vector<Graph>& graphs) {
  StoreBuilder builder({.parts = {GraphPart(), GraphPart{.is_edges = true}}});
  for (const Graph& graph : graphs) {
    builder.add({graph.nodes, graph.edges}, graph.graph, graph.texts);
  }
  return builder.finish();
}

GraphStore store_of(const std::vector<HeteroGraph>& graphs) {
  // A graph may omit a type if it has no nodes or edges of that type.
  std::set<std::string> node_types;
  std::set<EdgeType> edge_types;
  for (const HeteroGraph& graph : graphs) {
    for (const auto& entry : graph.nodes) {
      node_types.insert(entry.first);
    }
    for (const auto& entry : graph.edges) {
      edge_types.insert(entry.first);
    }
  }

  StoreBuilder builder(layout_of(node_types, edge_types));
  for (const HeteroGraph& graph : graphs) {
    std::vector<Batch> parts;
    parts.reserve(node_types.size() + edge_types.size());
    for (const auto& type : node_types) {
      parts.push_back(batch_or_empty(graph.nodes, type));
    }
    for (const auto& type : edge_types) {
      parts.push_back(batch_or_empty(graph.edges, type));
    }
    builder.add(parts, graph.graph, graph.texts);
  }
  return builder.finish();
}

}  // namespace levin::detail
