#pragma once

#include <cstdint>

#include <levin/core/state_dict.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// Keeps float16 gradients from underflowing, as PyTorch's GradScaler does.
class LossScaler {
 public:
  explicit LossScaler(bool enabled = false);

  double scale() const { return scale_; }

  /// Divides the gradients by the scale. Returns false if one overflowed, and
  /// the step must then be skipped.
  bool unscale(const NamedTensors& parameters);

  /// Call when no scaled gradient is pending. Halves the scale after an
  /// overflow, and doubles it after long enough without one.
  void update();

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  bool is_enabled_;
  double scale_;
  bool has_overflowed_ = false;
  int64_t good_steps_ = 0;
};

}  // namespace levin::detail
