#include <algorithm>
#include <limits>

#include <ATen/ATen.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/aggregation.h>
#include <levin/graph/nn/row_sum.h>
#include <levin/support/text.h>

namespace levin {
namespace {

/// Rows, and the bin that each goes to.
class BinnedRows {
 public:
  BinnedRows(const at::Tensor& values, const at::Tensor& index, int64_t size)
      : values_(values), index_(index), size_(size) {}

  at::Tensor reduced(const std::string& name) const {
    if (name == "sum") {
      return sum_of(values_);
    }
    if (name == "mean") {
      return mean_of(values_);
    }
    if (name == "min" || name == "max") {
      return extreme(name == "max");
    }

    // Subtract the mean first, since mean(x^2) - mean(x)^2 suffers from
    // cancellation in float32.
    const auto means = detail::sum_rows(mean_of(values_), index_, {},  //
                                        index_.size(0));
    auto variance = mean_of((values_ - means).square());
    if (name == "var") {
      return variance;
    }
    constexpr double kFloor = 1e-5;  // as in PyTorch Geometric
    return variance.clamp_min(kFloor).sqrt().masked_fill(variance <= kFloor, 0);
  }

 private:
  /// A vector, shaped to broadcast against the values.
  at::Tensor as_column(const at::Tensor& vector) const {
    std::vector<int64_t> shape(values_.dim(), 1);
    shape[0] = vector.size(0);
    return vector.reshape(shape);
  }

  at::Tensor counts() const {
    return as_column(index_.new_zeros({size_}).scatter_add_(
        0, index_, at::ones_like(index_)));
  }

  at::Tensor sum_of(const at::Tensor& rows) const {
    return detail::sum_rows(rows, {}, index_, size_);
  }

  at::Tensor mean_of(const at::Tensor& rows) const {
    return sum_of(rows) / counts().clamp_min_(1);
  }

  at::Tensor extreme(bool is_max) const {
    // scatter_reduce's backward counts the initial value as a tie. Starting
    // from zeros would thus give too little gradient to a minimum or maximum of
    // 0.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    const double start = is_max ? -kInfinity : kInfinity;
    auto shape = values_.sizes().vec();
    shape[0] = size_;
    return values_.new_full(shape, values_.is_floating_point() ? start : 0)
        .scatter_reduce(0, as_column(index_).expand_as(values_), values_,
                        is_max ? "amax" : "amin", /*include_self=*/false)
        .masked_fill(counts() == 0, 0);
  }

  const at::Tensor& values_;
  const at::Tensor& index_;
  int64_t size_;
};

void check_row_index(std::string_view place, const at::Tensor& values,
                     const at::Tensor& index, std::optional<int64_t> size) {
  if (!values.defined() || values.dim() == 0 || !index.defined() ||
      index.scalar_type() != at::kLong || index.dim() != 1 ||
      index.size(0) != values.size(0)) {
    throw Error(fmt::format(
        "{}: the index is {}, expected an int64 for each row of the values, "
        "which are {}",
        place, detail::describe(index), detail::describe(values)));
  }
  const auto bound = size.value_or(std::numeric_limits<int64_t>::max());
  detail::check_indices(
      index, bound,
      [place = std::string(place), size](int64_t row, int64_t entry) {
        return fmt::format("{}: row {} has the index {}, expected 0 or more{}",
                           place, row, entry,
                           size ? fmt::format(" and below {}", *size) : "");
      });
}

at::Tensor global_pool(std::string_view place, const std::string& reduction,
                       const at::Tensor& x, const at::Tensor& batch,
                       std::optional<int64_t> size) {
  if (!batch.defined() && x.defined() && x.dim() > 0) {
    return global_pool(place, reduction, x,
                       at::zeros({x.size(0)}, x.options().dtype(at::kLong)), 1);
  }
  check_row_index(place, x, batch, size);
  if (!size) {
    size = batch.numel() == 0 ? 0 : batch.max().item<int64_t>() + 1;
  }
  return BinnedRows(x, batch, *size).reduced(reduction);
}

}  // namespace

Aggregation::Aggregation(const char* name) : Aggregation(std::string(name)) {}

Aggregation::Aggregation(const std::string& name)
    : Aggregation(detail::Names(1, name)) {}

Aggregation::Aggregation(std::initializer_list<std::string> names)
    : Aggregation(detail::Names(names)) {}

Aggregation::Aggregation(std::vector<std::string> names)
    : names_(std::move(names)) {
  const detail::Names known = {"sum", "add", "mean", "min",
                               "max", "var", "std"};
  if (names_.empty()) {
    throw Error("aggr: the list is empty, expected at least one of " +
                detail::quoted_list(known));
  }
  for (auto& name : names_) {
    if (std::ranges::count(known, name) == 0) {
      throw Error("aggr: " + detail::no_such("aggregation", name, known));
    }
    if (name == "add") {
      name = "sum";
    }
  }
}

at::Tensor Aggregation::operator()(const at::Tensor& values,
                                   const at::Tensor& index,
                                   int64_t size) const {
  check_row_index("aggregation", values, index, size);
  const BinnedRows rows(values, index, size);
  std::vector<at::Tensor> results;
  results.reserve(names_.size());
  for (const auto& name : names_) {
    results.push_back(rows.reduced(name));
  }
  return results.size() == 1 ? results.front() : at::cat(results, -1);
}

at::Tensor global_add_pool(const at::Tensor& x, const at::Tensor& batch,
                           std::optional<int64_t> size) {
  return global_pool("global_add_pool", "sum", x, batch, size);
}

at::Tensor global_mean_pool(const at::Tensor& x, const at::Tensor& batch,
                            std::optional<int64_t> size) {
  return global_pool("global_mean_pool", "mean", x, batch, size);
}

at::Tensor global_max_pool(const at::Tensor& x, const at::Tensor& batch,
                           std::optional<int64_t> size) {
  return global_pool("global_max_pool", "max", x, batch, size);
}

}  // namespace levin
