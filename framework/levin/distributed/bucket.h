#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include <levin/core/tensor.h>
#include <levin/distributed/collectives.h>

namespace levin::detail {

/// Gradients that are summed over the ranks as one flat tensor.
class Bucket {
 public:
  /// Groups the parameters into buckets in reverse order, which is the order in
  /// which backward reaches them. The grouping affects rounding, so it depends
  /// only on the model and `most_bytes`.
  static std::vector<Bucket> partition(const NamedTensors& parameters,
                                       int64_t most_bytes);

  Bucket(at::TensorOptions options, bool is_frozen)
      : options_(options), is_frozen_(is_frozen) {}

  /// Whether the parameters did not require gradients when the bucket was made.
  bool is_frozen() const { return is_frozen_; }

  size_t size() const { return slots_.size(); }
  const at::Tensor& parameter(size_t slot) const {
    return slots_[slot].parameter;
  }

  /// Metadata is a few extra numbers after the gradients, which the same
  /// all-reduce sums. Only a real-valued bucket on the CPU can carry it.
  bool can_carry_metadata() const;
  void reserve_metadata(int64_t count);
  at::Tensor metadata();

  /// Copies factor * gradient into the bucket for each parameter, or zeros if
  /// it has no gradient.
  void pack(double factor);

  /// Whether a gradient has been changed since pack().
  bool is_stale() const;

  void start_sum(Collectives& collectives);
  void wait();

  /// Multiplies the sums by `factor`, and makes them the gradients of the slots
  /// that are `present`. The other slots' parameters get no gradient.
  void unpack(double factor, const std::vector<bool>& present);

 private:
  struct Slot {
    at::Tensor parameter;
    int64_t offset;
    c10::DimVector sizes;
    c10::DimVector strides;

    at::Tensor view{};
    at::Tensor packed{};  // the gradient that pack() read, and its version
    int64_t packed_version = 0;
  };

  void add(const at::Tensor& parameter);
  void allocate();

  at::TensorOptions options_;
  bool is_frozen_;
  std::vector<Slot> slots_;
  int64_t length_ = 0;
  int64_t metadata_size_ = 0;

  at::Tensor flat_;  // allocated lazily: a frozen bucket may never need it
  Collectives::Wait wait_;
};

}  // namespace levin::detail
