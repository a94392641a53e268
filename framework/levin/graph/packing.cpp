#include <algorithm>

#include <levin/graph/packing.h>

namespace levin::detail {
namespace {

/// A batch that is being filled.
class Bin {
 public:
  Bin(const GraphStore& store, const Capacity& capacity)
      : store_(store), capacity_(capacity), counts_(store.parts.size()) {}

  bool empty() const { return graphs_.empty(); }

  bool has_room_for(int64_t graph) const {
    return !capacity_.overflow(store_, counts_with(graph));
  }

  /// Whether adding `graph` leaves a node and an edge for each remaining pad
  /// graph, which is poptorch_geometric's rule for stream packing. A level with
  /// fewer rows than num_graphs is exempt.
  bool leaves_reserve_with(int64_t graph) const {
    const int64_t slots = capacity_.options.num_graphs;
    const int64_t pad_graphs = slots - std::ssize(graphs_) - 1;
    const Ids counts = counts_with(graph);

    std::array<int64_t, 2> room{};  // for nodes, and for edges
    std::array<int64_t, 2> used{};
    for (size_t i = 0; i < counts.size(); ++i) {
      const size_t level = store_.parts[i].is_edges ? 1 : 0;
      room[level] += capacity_.rows[i];
      used[level] += counts[i];
    }
    const auto leaves_enough = [&](size_t level) {
      return room[level] < slots || room[level] - used[level] >= pad_graphs;
    };
    return pad_graphs >= 1 && leaves_enough(0) && leaves_enough(1);
  }

  void add(int64_t graph) {
    counts_ = counts_with(graph);
    graphs_.push_back(graph);
  }

  Ids take() {
    std::ranges::fill(counts_, 0);
    return std::exchange(graphs_, {});
  }

 private:
  Ids counts_with(int64_t graph) const {
    Ids counts = counts_of(store_, graph);
    std::ranges::transform(counts, counts_, counts.begin(), std::plus());
    return counts;
  }

  const GraphStore& store_;
  const Capacity& capacity_;
  Ids counts_;
  Ids graphs_;
};

void pack_stream(const Ids& order, Bin& bin, PackingPlan& plan) {
  for (const int64_t graph : order) {
    if (!bin.empty() &&
        !(bin.has_room_for(graph) && bin.leaves_reserve_with(graph))) {
      plan.batches.push_back(bin.take());
    }
    bin.add(graph);
  }
  if (!bin.empty()) {
    plan.batches.push_back(bin.take());
  }
}

}  // namespace

Ids counts_of(const GraphStore& store, int64_t graph) {
  Ids counts;
  counts.reserve(store.parts.size());
  for (const GraphPart& part : store.parts) {
    counts.push_back(part.count(graph));
  }
  return counts;
}

PackingPlan plan_packing(const GraphStore& store, const Capacity& capacity,
                         const FixedSizeLoaderOptions& options, Ids order) {
  PackingPlan plan;
  Bin bin(store, capacity);
  const bool skips = options.over_size_strategy == OverSizeStrategy::kSkip;
  if (skips) {
    plan.skipped = static_cast<int64_t>(std::erase_if(
        order, [&](int64_t graph) { return !bin.has_room_for(graph); }));
  }
  if (options.fixed_size_strategy == FixedSizeStrategy::kStreamPack) {
    pack_stream(order, bin, plan);
    return plan;
  }

  const auto full = static_cast<size_t>(capacity.options.num_graphs - 1);
  if (options.drop_last) {
    order.resize(order.size() / full * full);
  }
  for (size_t i = 0; i < order.size(); ++i) {
    if (skips && !bin.has_room_for(order[i])) {
      ++plan.skipped;
    } else {
      bin.add(order[i]);
    }
    if ((i + 1) % full == 0 || i + 1 == order.size()) {
      plan.batches.push_back(bin.take());
    }
  }
  return plan;
}

}  // namespace levin::detail
