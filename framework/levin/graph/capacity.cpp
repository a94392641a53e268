#include <algorithm>

#include <ATen/ceil_div.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/graph/capacity.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

[[noreturn]] void fail_size_option(std::string_view option,
                                   std::string_view problem) {
  throw Error(fmt::format("FixedSizeOptions::{}: {}", option, problem));
}

/// The per-type counts in the options, keyed like GraphPart::type.
std::map<std::string, int64_t> listed_counts(const FixedSizeOptions& options,
                                             bool of_edges) {
  if (!of_edges) {
    return options.num_nodes.each;
  }
  std::map<std::string, int64_t> counts;
  for (const auto& [type, count] : options.num_edges.each) {
    counts.emplace(name_of(type), count);
  }
  return counts;
}

int64_t padded_length(const FixedSizeOptions& options, const GraphPart& part) {
  const auto option = fmt::format("num_{}", part.level());
  const auto listed = listed_counts(options, part.is_edges);
  if (!listed.empty() && !listed.contains(part.type)) {
    Names types;
    for (const auto& entry : listed) {
      types.push_back(entry.first);
    }
    fail_size_option(
        option, part.type.empty()
                    ? "lists types, but the graphs are homogeneous"
                    : "has " + no_such("count for the type", part.type, types));
  }

  const int64_t common =
      part.is_edges ? options.total_num_edges() : options.total_num_nodes();
  const int64_t length = listed.empty() ? common : listed.at(part.type);
  if (const int64_t least = part.is_edges ? 0 : 1; length < least) {
    fail_size_option(option, fmt::format("expected at least {} {}, found {}",
                                         least, part.description(), length));
  }
  return length;
}

void check_pad_defaults(const FixedSizeOptions& options,
                        const GraphStore& store) {
  for (const auto& [name, value] : options.pad_graph_defaults) {
    const bool is_text = std::holds_alternative<std::string>(value);
    const Batch& candidates = is_text ? store.texts : store.attributes;
    if (!candidates.contains(name)) {
      Names names;
      for (const auto& field : candidates.fields()) {
        names.push_back(field.first);
      }
      fail_size_option(
          "pad_graph_defaults",
          no_such(is_text ? "text" : "graph-level attribute", name, names));
    }
  }
}

}  // namespace

Capacity::Capacity(const FixedSizeOptions& options, const GraphStore& store)
    : options(options) {
  if (options.num_graphs < 2) {
    fail_size_option(
        "num_graphs",
        fmt::format("expected at least 2, since it counts the pad graph, "
                    "found {}",
                    options.num_graphs));
  }
  for (const GraphPart& part : store.parts) {
    rows.push_back(padded_length(options, part));
  }
  check_pad_defaults(options, store);
}

std::optional<size_t> Capacity::overflow(const GraphStore& store,
                                         const Ids& counts) const {
  for (size_t i = 0; i < rows.size(); ++i) {
    if (counts[i] > rows[i]) {
      return i;
    }
    if (store.parts[i].is_edges && counts[i] < rows[i]) {
      for (const size_t end : store.parts[i].end_parts) {
        if (counts[end] == rows[end]) {
          return end;
        }
      }
    }
  }
  return std::nullopt;
}

Capacity Capacity::for_one_of(int ranks, const GraphStore& store) const {
  const int64_t graphs = at::ceil_div<int64_t>(options.num_graphs - 1, ranks);
  Capacity share = *this;
  for (size_t i = 0; i < rows.size() && ranks > 1; ++i) {
    int64_t largest = 0;
    for (int64_t graph = 0; graph < store.size; ++graph) {
      largest = std::max(largest, store.parts[i].count(graph));
    }

    // The margin is for a slice that happens to get more than its share.
    const int64_t even = at::ceil_div<int64_t>(rows[i], ranks);
    const int64_t likely = even + (even / 8) + largest;
    const int64_t pad_node = store.parts[i].is_edges ? 0 : 1;
    share.rows[i] =
        std::min(rows[i], std::min(likely, graphs * largest) + pad_node);
  }
  return share;
}

std::string Capacity::describe_overflow(const GraphStore& store, size_t part,
                                        int64_t count) const {
  const GraphPart& own = store.parts[part];
  return fmt::format("{} {}, but num_{} is {}{}", count, own.description(),
                     own.level(), rows[part],
                     own.is_edges ? "" : ", which includes a pad node");
}

}  // namespace levin::detail
