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
  /// Cuts the parameters, last first, since backward reaches them in that
  /// order. The cut decides the rounding, so it follows from the model alone.
  static std::vector<Bucket> cut(const NamedTensors& parameters,
                                 int64_t most_bytes);

  Bucket(at::TensorOptions options, bool is_frozen)
      : options_(options), is_frozen_(is_frozen) {}

  /// Whether its parameters needed no gradient when it was cut.
  bool is_frozen() const { return is_frozen_; }

  size_t size() const { return slots_.size(); }
  const at::Tensor& parameter(size_t slot) const {
    return slots_[slot].parameter;
  }

  /// Notes are numbers that travel with the gradients, and are summed too. Only
  /// a bucket that the CPU can read has room for them.
  bool can_carry_notes() const;
  void make_room_for_notes(int64_t count);
  at::Tensor notes();

  /// Copies factor * gradient in, and zeros for a gradient that is missing.
  void pack(double factor);

  /// Whether a gradient has been changed since pack().
  bool is_stale() const;

  void start_sum(Collectives& collectives);
  void wait();

  /// Multiplies the sums by `factor`, and makes them the gradients of the slots
  /// that are `present`. The others are left without one.
  void unpack(double factor, const std::vector<bool>& present);

 private:
  struct Slot {
    at::Tensor parameter;
    int64_t offset;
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
  int64_t note_count_ = 0;

  at::Tensor flat_;  // made on first use, which a frozen bucket may never see
  Collectives::Wait wait_;
};

}  // namespace levin::detail
