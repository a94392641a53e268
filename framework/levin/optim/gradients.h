// What is done to gradients between backward and the optimizer's step.
// Parameters without a gradient are passed over.
#pragma once

#include <cstdint>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>
#include <levin/core/tensor.h>

namespace levin {

/// Scales the gradients down to a joint L2 norm of at most `limit`, and returns
/// the norm they had. Unlike LibTorch's, it reads nothing back from a device.
LEVIN_API at::Tensor clip_grad_norm(const NamedTensors& parameters,
                                    double limit);

/// Clamps each gradient's elements to [-limit, limit].
LEVIN_API void clip_grad_value(const NamedTensors& parameters, double limit);

namespace detail {

void scale_gradients(const NamedTensors& parameters, double factor);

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

}  // namespace detail
}  // namespace levin
