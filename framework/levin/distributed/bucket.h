#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <levin/core/tensor.h>
#include <levin/distributed/collectives.h>
#include <levin/distributed/gradient_sync.h>

namespace levin::detail {

/// Gradients that are summed over the ranks as one flat tensor.
class Bucket {
 public:
  /// What the gradients of a bucket have in common.
  struct Kind {
    at::ScalarType type;  // in which they travel
    at::Device device = at::kCPU;

    /// Whether they did not require gradients when the bucket was made.
    bool is_frozen = false;

    /// Whether each rank gets only the sums for its pieces. The bucket then has
    /// a row for each rank.
    bool is_scattered = false;

    bool operator==(const Kind&) const = default;
  };

  /// Groups the parameters into buckets in reverse order, which is the order in
  /// which backward reaches them. The grouping affects rounding, so it depends
  /// only on the model and the options.
  static std::vector<Bucket> partition(const NamedTensors& parameters,
                                       const SyncOptions& options,
                                       const Group& group);

  Bucket(const Kind& kind, Group group)
      : kind_(kind), group_(std::move(group)) {}

  bool is_frozen() const { return kind_.is_frozen; }

  size_t size() const { return slots_.size(); }
  const at::Tensor& parameter(size_t slot) const {
    return slots_[slot].parameter;
  }

  /// Metadata is a few extra numbers after the gradients, which the same
  /// all-reduce sums. Only a plain bucket of exact real numbers on the CPU can
  /// carry it.
  bool can_carry_metadata() const;
  void reserve_metadata(int64_t count);
  at::Tensor metadata();

  /// Copies factor * gradient into the bucket for each parameter, or zeros if
  /// it has no gradient.
  void pack(double factor);

  /// Whether a gradient has been changed since pack().
  bool is_stale() const;

  void start_sum();
  void wait();

  /// Multiplies the sums by `factor`, and makes them the gradients of the slots
  /// that are `present`. The other slots' parameters get no gradient. Scattered
  /// sums go to the pieces instead, unless all ranks say `wants_whole`.
  void unpack(double factor, const std::vector<bool>& present,
              bool wants_whole);

 private:
  struct Slot {
    at::Tensor parameter;
    at::Tensor piece;  // if the bucket is scattered
    int64_t offset;
    c10::DimVector sizes;
    c10::DimVector strides;

    at::Tensor view{};    // of the whole gradient, or else of the piece's
    at::Tensor packed{};  // the gradient that pack() read, and its version
    int64_t packed_version = 0;
  };

  int64_t rows() const { return kind_.is_scattered ? group_.size() : 1; }
  at::Tensor table() const { return flat_.view({rows(), -1}); }

  void add(const at::Tensor& parameter, const Piece& piece);
  void allocate();
  void pack(const Slot& slot, const at::Tensor& gradient, double factor) const;
  at::Tensor whole_gradient(const Slot& slot) const;

  Kind kind_;
  Group group_;
  std::vector<Slot> slots_;
  int64_t length_ = 0;  // of a row
  int64_t metadata_size_ = 0;

  at::Tensor flat_;  // allocated lazily: a frozen bucket may never need it
  Collectives::Wait wait_;
};

}  // namespace levin::detail
