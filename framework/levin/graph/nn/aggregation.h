#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// How rows that go to one place are combined: "sum" (or "add"), "mean", "min",
/// "max", "var" or "std". A list joins its results along the last dimension. A
/// place that gets no row is 0.
class LEVIN_API Aggregation {
 public:
  Aggregation(const char* name);
  Aggregation(const std::string& name);
  Aggregation(std::initializer_list<std::string> names);
  Aggregation(std::vector<std::string> names);

  /// Row i of `values` goes to row index[i] of the result, which has `size`.
  at::Tensor operator()(const at::Tensor& values, const at::Tensor& index,
                        int64_t size) const;

  /// With "add" spelled "sum".
  const std::vector<std::string>& names() const { return names_; }

 private:
  std::vector<std::string> names_;
};

/// A row for each graph, from a row for each node. `batch` is each node's
/// graph, or undefined for a single graph. Without `size` the last graph is the
/// highest in `batch`, so for a fixed-size batch pass the length of its
/// "graphs_mask".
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
