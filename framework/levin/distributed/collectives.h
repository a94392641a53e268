#pragma once

#include <functional>
#include <memory>
#include <vector>

#include <levin/core/group.h>

namespace levin::detail {

/// What a Group of several processes needs from its transport. Tensors are
/// contiguous and alike on all ranks.
class Collectives {
 public:
  /// Returns when an operation is done, or throws if it failed.
  using Wait = std::function<void()>;

  virtual ~Collectives() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// `reduction` is a sum, a minimum or a maximum.
  virtual Wait all_reduce(const at::Tensor& tensor, Reduction reduction) = 0;
  virtual void broadcast(const at::Tensor& tensor, int root) = 0;

  /// A matrix with each rank's elements as a row.
  virtual at::Tensor all_gather(const at::Tensor& tensor) = 0;

  /// Both work in place, on a matrix with a row for each rank. The first leaves
  /// this rank's row with its sum over the ranks, and spoils the other rows.
  /// The second fills the other rows with those of their ranks.
  virtual Wait reduce_scatter(const at::Tensor& rows) = 0;
  virtual Wait all_gather_rows(const at::Tensor& rows) = 0;

  /// `ranks` is sorted and holds this rank.
  virtual std::shared_ptr<Collectives> subgroup(
      const std::vector<int>& ranks) = 0;

  /// Makes the other ranks' operations fail, so that none waits for this one.
  virtual void abandon(std::string_view reason) = 0;
};

}  // namespace levin::detail
