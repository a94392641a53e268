#include <ATen/ops/randperm.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/graph/trim.h>

namespace levin::detail {
namespace {

/// Picks `count` rows at random, including at least one from each graph that
/// has any. Returns a flag for each row of the part.
std::vector<bool> choose_rows_to_keep(const GraphPart& part, int64_t count,
                                      const at::Generator& generator) {
  Ids graph_of;
  for (int64_t graph = 0; graph + 1 < std::ssize(part.offsets); ++graph) {
    graph_of.insert(graph_of.end(), part.count(graph), graph);
  }

  // Keeping each graph's first row in a random permutation picks one of its
  // rows uniformly.
  std::vector<bool> stays(part.total());
  std::vector<bool> has_one(part.offsets.size());
  int64_t kept = 0;
  for (const auto row :
       ids_of(at::randperm(part.total(), generator, at::kLong))) {
    if (!has_one[graph_of[row]]) {
      has_one[graph_of[row]] = stays[row] = true;
      ++kept;
    }
  }
  if (kept > count) {
    throw Error(fmt::format(
        "cannot trim {} graphs to {} {}, since each must keep one. Raise "
        "num_{} or lower num_graphs",
        kept, count, part.description(), part.level()));
  }

  for (const auto row :
       ids_of(at::randperm(part.total(), generator, at::kLong))) {
    if (kept < count && !stays[row]) {
      stays[row] = true;
      ++kept;
    }
  }
  return stays;
}

void keep_rows(GraphPart& part, const std::vector<bool>& stays) {
  Ids rows;
  Ids offsets = {0};
  std::vector<std::array<int64_t, 2>> ends;
  for (size_t graph = 0; graph + 1 < part.offsets.size(); ++graph) {
    for (auto row = part.offsets[graph]; row < part.offsets[graph + 1]; ++row) {
      if (!stays[row]) {
        continue;
      }
      rows.push_back(row);
      if (part.is_edges) {
        ends.push_back(part.ends[row]);
      }
    }
    offsets.push_back(std::ssize(rows));
  }
  part.attributes = rows_of(part.attributes, rows);
  part.offsets = std::move(offsets);
  part.ends = std::move(ends);
}

/// Drops the edges whose endpoint on `side` is being removed, and renumbers
/// that endpoint in the remaining edges.
void update_edges_after_trim(GraphPart& edges, size_t side,
                             const GraphPart& nodes,
                             const std::vector<bool>& stays) {
  Ids kept_before = {0};
  for (const bool node_stays : stays) {
    kept_before.push_back(kept_before.back() + (node_stays ? 1 : 0));
  }

  std::vector<bool> edge_stays(edges.total());
  for (size_t graph = 0; graph + 1 < edges.offsets.size(); ++graph) {
    const int64_t first = nodes.offsets[graph];
    for (auto edge = edges.offsets[graph]; edge < edges.offsets[graph + 1];
         ++edge) {
      int64_t& end = edges.ends[edge][side];
      edge_stays[edge] = stays[first + end];
      end = kept_before[first + end] - kept_before[first];
    }
  }
  keep_rows(edges, edge_stays);
}

}  // namespace

void trim_part(GraphStore& graphs, size_t part, int64_t count,
               const at::Generator& generator) {
  const auto stays = choose_rows_to_keep(graphs.parts[part], count, generator);
  for (GraphPart& other : graphs.parts) {
    for (size_t side = 0; side < 2; ++side) {
      if (other.is_edges && other.end_parts[side] == part) {
        update_edges_after_trim(other, side, graphs.parts[part], stays);
      }
    }
  }
  keep_rows(graphs.parts[part], stays);
}

}  // namespace levin::detail
