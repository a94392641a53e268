#pragma once

#include <cstdint>

#include <levin/core/api.h>
#include <levin/graph/nn/aggregation.h>

namespace levin {

/// The edges as a layer sees them. Messages go from sources to targets. No
/// shape here depends on a tensor's values.
class LEVIN_API Edges {
 public:
  /// `edge_index` is int64 [2, edges]: the sources, then the targets.
  Edges(const at::Tensor& edge_index, int64_t source_count,
        int64_t target_count, at::Tensor attr = {});

  int64_t size() const { return sources_.size(0); }
  int64_t target_count() const { return target_count_; }
  const at::Tensor& sources() const { return sources_; }
  const at::Tensor& targets() const { return targets_; }

  /// The edges' features or weights. Undefined if the caller gave none.
  const at::Tensor& attr() const { return attr_; }

  /// Gathers the row of `x` at each edge's source (x_j) or target (x_i).
  at::Tensor at_sources(const at::Tensor& x) const;
  at::Tensor at_targets(const at::Tensor& x) const;

  /// Reduces the messages, one row for each edge, to one row for each target.
  at::Tensor aggregate(const at::Tensor& messages,
                       const Aggregation& aggr) const;

  /// Equals aggregate(at_sources(x), aggr), but for a sum it can avoid storing
  /// a row for each edge.
  at::Tensor aggregate_sources(const at::Tensor& x,
                               const Aggregation& aggr) const;

  /// Normalizes scores over the edges that share a target.
  at::Tensor softmax(const at::Tensor& scores) const;

  /// The edges with their self-loops masked out. A masked edge keeps its row,
  /// but takes no part in aggregate() or in another edge's softmax().
  Edges without_self_loops() const;

  /// The edges, followed by (i, i) for each i that is both a source and a
  /// target. If the edges have an attr(), `loop_attr` gives its rows for the
  /// new loops.
  Edges with_self_loops(const at::Tensor& loop_attr = {}) const;

 private:
  friend class AttentionConv;

  /// True for each edge that is not masked out.
  at::Tensor live() const;

  int64_t bin_count() const;
  at::Tensor without_spare_bin(const at::Tensor& bins) const;

  at::Tensor sources_;
  at::Tensor targets_;
  at::Tensor attr_;
  int64_t source_count_;
  int64_t target_count_;

  /// The row that each edge is aggregated into: its target, or for a masked
  /// edge a spare row after the last target.
  at::Tensor bins_;
  bool has_spare_bin_ = false;
};

}  // namespace levin
