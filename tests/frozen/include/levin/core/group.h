#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

namespace detail {
class Collectives;
}

enum class Reduction : uint8_t { kMean, kSum, kMin, kMax };

/// The processes that train together. A single process is a group of one, so
/// code needs no branch for it. Every member must make the same calls in the
/// same order.
class LEVIN_API Group {
 public:
  /// A group of one.
  Group();
  explicit Group(std::shared_ptr<detail::Collectives> collectives);

  int rank() const;
  int size() const;

  /// Replaces the tensor, on every rank, by its reduction over the ranks.
  void all_reduce(const at::Tensor& tensor,
                  Reduction reduction = Reduction::kSum) const;

  /// Replaces the tensor, on every rank, by the one that `root` holds.
  void broadcast(const at::Tensor& tensor, int root = 0) const;

  /// Every rank's tensor, on the CPU, in rank order. Shapes and types may
  /// differ, and a rank that has nothing passes an undefined tensor.
  std::vector<at::Tensor> all_gather(const at::Tensor& tensor) const;
  std::vector<std::string> all_gather(std::string_view bytes) const;

  void barrier() const;

  /// The group of the given ranks, or nothing on a rank that is not one of
  /// them. Only those ranks need to call it.
  std::optional<Group> subgroup(const std::vector<int>& ranks) const;

  /// Null in a group of one.
  detail::Collectives* collectives() const;

 private:
  std::shared_ptr<detail::Collectives> collectives_;
};

}  // namespace levin
