#include <ATen/ATen.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/edges.h>
#include <levin/graph/nn/row_sum.h>

namespace levin {
namespace {

void expect_row_for_each(std::string_view what, const at::Tensor& tensor,
                         int64_t count, std::string_view things) {
  if (!tensor.defined() || tensor.dim() == 0 || tensor.size(0) != count) {
    throw Error(fmt::format("{} is {}, expected a row for each of the {} {}",
                            what, detail::describe(tensor), count, things));
  }
}

void check_edge_ends(const at::Tensor& ends, int64_t count,
                     std::string_view verb) {
  detail::check_indices(ends, count, [=](int64_t edge, int64_t node) {
    return fmt::format("edge {} {} at node {}, but there are {} nodes", edge,
                       verb, node, count);
  });
}

}  // namespace

Edges::Edges(const at::Tensor& edge_index, int64_t source_count,
             int64_t target_count, at::Tensor attr)
    : attr_(std::move(attr)),
      source_count_(source_count),
      target_count_(target_count) {
  if (!edge_index.defined() || edge_index.scalar_type() != at::kLong ||
      edge_index.dim() != 2 || edge_index.size(0) != 2) {
    throw Error(fmt::format("edge_index is {}, expected int64[2, edges]",
                            detail::describe(edge_index)));
  }
  sources_ = edge_index[0];
  bins_ = targets_ = edge_index[1];
  check_edge_ends(sources_, source_count, "starts");
  check_edge_ends(targets_, target_count, "ends");
  if (attr_.defined()) {
    expect_row_for_each("edge_attr", attr_, size(), "edges");
  }
}

at::Tensor Edges::at_sources(const at::Tensor& x) const {
  expect_row_for_each("x", x, source_count_, "source nodes");
  return detail::sum_rows(x, sources_, {}, size());
}

at::Tensor Edges::at_targets(const at::Tensor& x) const {
  expect_row_for_each("x", x, target_count_, "target nodes");
  return detail::sum_rows(x, targets_, {}, size());
}

at::Tensor Edges::aggregate(const at::Tensor& messages,
                            const Aggregation& aggr) const {
  expect_row_for_each("the message", messages, size(), "edges");
  return without_spare_bin(aggr(messages, bins_, bin_count()));
}

at::Tensor Edges::aggregate_sources(const at::Tensor& x,
                                    const Aggregation& aggr) const {
  if (aggr.names().size() > 1 || aggr.names().front() != "sum") {
    return aggregate(at_sources(x), aggr);
  }
  expect_row_for_each("x", x, source_count_, "source nodes");
  return without_spare_bin(detail::sum_rows(x, sources_, bins_, bin_count()));
}

at::Tensor Edges::softmax(const at::Tensor& scores) const {
  expect_row_for_each("the score", scores, size(), "edges");
  const auto over_bin = [&](const Aggregation& aggr, const at::Tensor& rows) {
    return detail::sum_rows(aggr(rows, bins_, bin_count()), bins_, {}, size());
  };

  // The gradients of the scores that share a target should sum to 0. Rounding
  // leaves a small remainder, which Adam would scale up to a full-sized step.
  // So the softmax runs in float64 on the CPU, and in at least float32
  // elsewhere.
  const auto type = scores.scalar_type();
  const auto wide = scores.to(
      at::promote_types(type, scores.is_cpu() ? at::kDouble : at::kFloat));
  const auto powers = (wide - over_bin("max", wide.detach())).exp();
  return (powers / over_bin("sum", powers)).to(type);
}

Edges Edges::without_self_loops() const {
  Edges masked = *this;
  masked.bins_ = bins_.masked_fill(sources_ == targets_, target_count_);
  masked.has_spare_bin_ = true;
  return masked;
}

Edges Edges::with_self_loops(const at::Tensor& loop_attr) const {
  const auto loops =
      at::arange(std::min(source_count_, target_count_), sources_.options());
  Edges longer = *this;
  longer.sources_ = at::cat({sources_, loops});
  longer.targets_ = at::cat({targets_, loops});
  longer.bins_ = at::cat({bins_, loops});
  if (attr_.defined()) {
    expect_row_for_each("loop_attr", loop_attr, loops.size(0), "loops");
    longer.attr_ = at::cat({attr_, loop_attr});
  }
  return longer;
}

at::Tensor Edges::live() const {
  return bins_ < target_count_;
}

int64_t Edges::bin_count() const {
  return target_count_ + (has_spare_bin_ ? 1 : 0);
}

at::Tensor Edges::without_spare_bin(const at::Tensor& bins) const {
  return has_spare_bin_ ? bins.narrow(0, 0, target_count_) : bins;
}

}  // namespace levin
