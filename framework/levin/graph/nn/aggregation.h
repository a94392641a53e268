#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// How rows with the same index are combined: "sum" (or "add"), "mean", "min",
/// "max", "var" or "std". For a list of these, the results are concatenated
/// along the last dimension. An index that receives no rows gives 0.
class LEVIN_API Aggregation {
 public:
  Aggregation(const char* name);
  Aggregation(const std::string& name);
  Aggregation(std::initializer_list<std::string> names);
  Aggregation(std::vector<std::string> names);

  /// Row i of `values` goes to row index[i] of the result, which has `size`
  /// rows.
  at::Tensor operator()(const at::Tensor& values, const at::Tensor& index,
                        int64_t size) const;

  /// The names of the aggregations, with "add" replaced by "sum".
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

/// Pools the rows of the nodes into one row for each graph. `batch` holds each
/// node's graph, or is undefined for a single graph. `size` is the number of
/// graphs, and defaults to batch.max() + 1. For a fixed-size batch, pass the
/// length of its "graphs_mask".
LEVIN_API at::Tensor global_add_pool(const at::Tensor& x,
                                     const at::Tensor& batch,
                                     std::optional<int64_t> size = {});
LEVIN_API at::Tensor global_mean_pool(const at::Tensor& x,
                                      const at::Tensor& batch,
                                      std::optional<int64_t> size = {});
LEVIN_API at::Tensor global_max_pool(const at::Tensor& x,
                                     const at::Tensor& batch,
                                     std::optional<int64_t> size = {});

}  // namespace levin
