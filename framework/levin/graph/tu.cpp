#include <algorithm>
#include <numeric>

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/graph/store.h>
#include <levin/graph/tu.h>
#include <levin/graph/tu_table.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin {
namespace detail {
namespace {

using TuIntegers = TuTable<int64_t>;

std::string tu_name_in(const fs::path& folder) {
  constexpr std::string_view kSuffix = "_A.txt";
  Names names;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error)) {
    const auto file = entry.path().filename().string();
    // macOS adds a "._" metadata file beside each file that it archives.
    if (file.ends_with(kSuffix) && !file.starts_with("._")) {
      names.push_back(file.substr(0, file.size() - kSuffix.size()));
    }
  }
  if (error) {
    throw Error(fmt::format("{}: cannot list the folder: {}", folder.string(),
                            error.message()));
  }
  if (names.size() != 1) {
    std::ranges::sort(names);
    throw Error(fmt::format(
        "{}: expected one TU data set, with a file NAME_A.txt, found {}",
        folder.string(), quoted_list(names)));
  }
  return names.front();
}

template <typename Number>
at::Tensor tensor_of_table(const TuTable<Number>& table) {
  auto tensor = at::empty({table.rows(), table.columns()},
                          c10::CppTypeToScalarType<Number>::value);
  std::ranges::copy(table.values(), tensor.template mutable_data_ptr<Number>());
  return tensor;
}

/// Sorts a file's lines by graph. The lines of one graph keep their order.
struct TuGrouping {
  TuGrouping(const Ids& graph_of, int64_t graphs)
      : offsets(graphs + 1), order(graph_of.size()), place(graph_of.size()) {
    for (const int64_t graph : graph_of) {
      ++offsets[graph + 1];
    }
    std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

    Ids filled(graphs);
    for (int64_t line = 0; line < std::ssize(graph_of); ++line) {
      const int64_t graph = graph_of[line];
      place[line] = filled[graph]++;
      order[offsets[graph] + place[line]] = line;
    }
  }

  Ids offsets;
  Ids order;
  Ids place;  // each line's position within its graph
};

class TuReader {
 public:
  TuReader(const fs::path& folder, const TuOptions& options)
      : stem_((folder / tu_name_in(folder)).string()), options_(options) {}

  GraphStore read() {
    const TuIntegers indicator(path("graph_indicator"), 1);
    read_graph_of_each_node(indicator);
    const TuGrouping nodes(graph_of_, store_.size);

    GraphPart node_part{.offsets = nodes.offsets,
                        .attributes = read_features("node", "x", nodes)};
    if (!node_part.attributes.contains("x")) {
      node_part.attributes.set("x",
                               at::ones({node_part.total(), 1}, at::kFloat));
    }
    store_.parts.push_back(std::move(node_part));
    store_.parts.push_back(read_edges(nodes));
    read_targets();
    return std::move(store_);
  }

 private:
  fs::path path(std::string_view part) const {
    return fmt::format("{}_{}.txt", stem_, part);
  }

  bool has(std::string_view part) const {
    std::error_code ignored;
    return fs::exists(path(part), ignored);
  }

  std::string lines_of(std::string_view things, std::string_view part) const {
    return fmt::format("{} in {}", things, path(part).filename().string());
  }

  void read_graph_of_each_node(const TuIntegers& indicator) {
    if (indicator.rows() == 0) {
      indicator.fail(0, "the file is empty, expected a line for each node");
    }
    for (int64_t node = 0; node < indicator.rows(); ++node) {
      // The upper bound also stops a huge graph number from causing a huge
      // allocation.
      const int64_t graph = indicator.values()[node];
      if (graph < 1 || graph > indicator.rows()) {
        indicator.fail(
            node, fmt::format("found the graph {}, expected 1 to at most {}, "
                              "the number of nodes",
                              graph, indicator.rows()));
      }
      graph_of_.push_back(graph - 1);
      store_.size = std::max(store_.size, graph);
    }
  }

  int64_t graph_of_edge(const TuIntegers& edges, int64_t edge) const {
    const auto ends = std::span(edges.values()).subspan(2 * edge, 2);
    for (const int64_t node : ends) {
      if (node < 1 || node > std::ssize(graph_of_)) {
        edges.fail(edge, fmt::format("found the node {}, expected 1 to {}",
                                     node, graph_of_.size()));
      }
    }
    const int64_t first = graph_of_[ends[0] - 1];
    const int64_t second = graph_of_[ends[1] - 1];
    if (first != second) {
      edges.fail(edge, fmt::format("the edge joins node {} of graph {} to node "
                                   "{} of graph {}, expected one graph",
                                   ends[0], first + 1, ends[1], second + 1));
    }
    return first;
  }

  GraphPart read_edges(const TuGrouping& nodes) const {
    const TuIntegers table(path("A"), 2);
    Ids graphs(table.rows());
    for (int64_t edge = 0; edge < table.rows(); ++edge) {
      graphs[edge] = graph_of_edge(table, edge);
    }

    const TuGrouping edges(graphs, store_.size);
    GraphPart part{.offsets = edges.offsets,
                   .attributes = read_features("edge", "edge_attr", edges),
                   .is_edges = true};
    for (const int64_t line : edges.order) {
      part.ends.push_back({nodes.place[table.values()[2 * line] - 1],
                           nodes.place[table.values()[(2 * line) + 1] - 1]});
    }
    return part;
  }

  /// `level` is "node" or "edge".
  Batch read_features(const std::string& level, std::string_view field,
                      const TuGrouping& lines) const {
    const int64_t count = std::ssize(lines.order);
    const auto things =
        lines_of(level + "s", level == "node" ? "graph_indicator" : "A");
    Batch features;
    std::vector<at::Tensor> columns;

    if (has(level + "_attributes")) {
      const TuTable<float> table(path(level + "_attributes"));
      table.expect_rows(count, things);
      columns.push_back(tensor_of_table(table));
    }
    if (has(level + "_labels")) {
      const TuIntegers table(path(level + "_labels"));
      table.expect_rows(count, things);
      if (options_.one_hot_labels) {
        columns.push_back(one_hot_of(table));
      } else {
        features.set(level + "_labels", tensor_of_table(table));
      }
    }
    if (!columns.empty()) {
      features.set(field, at::cat(columns, 1));
    }
    return rows_of(features, lines.order);
  }

  /// As in PyTorch Geometric, a column of labels gets a one-hot column for
  /// every value from its smallest label to its largest. kWidest keeps the
  /// memory proportional to the size of the file.
  static at::Tensor one_hot_of(const TuIntegers& labels) {
    constexpr uint64_t kWidest = 256;
    const int64_t columns = labels.columns();
    const Ids& values = labels.values();
    if (values.empty()) {
      return at::zeros({0, 0}, at::kFloat);
    }

    Ids lowest(values.begin(), values.begin() + columns);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      lowest[i % columns] = std::min(lowest[i % columns], values[i]);
    }
    Ids starts(columns + 1);
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t low = lowest[i % columns];
      const uint64_t code =
          static_cast<uint64_t>(values[i]) - static_cast<uint64_t>(low);
      if (code >= kWidest) {
        labels.fail(
            i / columns,
            fmt::format("the labels {} and {} are too far apart for one-hot "
                        "columns, of which there can be {}. Set one_hot_labels "
                        "to false",
                        low, values[i], kWidest));
      }
      int64_t& width = starts[(i % columns) + 1];
      width = std::max(width, static_cast<int64_t>(code) + 1);
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());

    auto one_hot = at::zeros({labels.rows(), starts.back()}, at::kFloat);
    auto cells = one_hot.accessor<float, 2>();
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      const int64_t column = i % columns;
      cells[i / columns][starts[column] + (values[i] - lowest[column])] = 1;
    }
    return one_hot;
  }

  void read_targets() {
    const auto things = lines_of("graphs", "graph_indicator");
    if (has("graph_labels")) {
      const TuIntegers table(path("graph_labels"));
      table.expect_rows(store_.size, things);

      Ids classes = table.values();
      std::ranges::sort(classes);
      classes.erase(std::ranges::unique(classes).begin(), classes.end());
      Ids codes = table.values();
      for (int64_t& code : codes) {
        code = std::ranges::lower_bound(classes, code) - classes.begin();
      }
      store_.attributes.set(
          "y", tensor_of_ids(codes).view({store_.size, -1}).squeeze(1));
    }
    if (has("graph_attributes")) {
      const TuTable<float> table(path("graph_attributes"));
      table.expect_rows(store_.size, things);
      store_.attributes.set(
          store_.attributes.contains("y") ? "graph_attributes" : "y",
          tensor_of_table(table).squeeze(1));
    }
  }

  std::string stem_;
  TuOptions options_;
  Ids graph_of_;  // for each node
  GraphStore store_;
};

}  // namespace
}  // namespace detail

GraphDataset read_tu(const std::filesystem::path& folder,
                     const TuOptions& options) {
  return GraphDataset(detail::TuReader(folder, options).read());
}

}  // namespace levin
