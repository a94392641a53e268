#pragma once

#include <levin/core/group.h>
#include <levin/core/state_dict.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// Keeps float16 gradients from underflowing, as PyTorch's GradScaler does. Its
/// state is on the device, so that it never waits.
class LossScaler {
 public:
  /// It scales nothing.
  LossScaler() = default;
  explicit LossScaler(at::Device device);

  bool is_enabled() const { return scale_.defined(); }

  at::Tensor scaled(const at::Tensor& loss) const;

  /// Divides the gradients by the scale. Returns a float32 scalar that is 1 if
  /// one overflowed, and the step must then be skipped. Without scaling, the
  /// result is undefined. `holders` are the ranks that have other parts of
  /// them.
  at::Tensor unscale(const NamedTensors& parameters, const Group& holders = {});

  /// Call when no scaled gradient is pending. Halves the scale after an
  /// overflow, and doubles it after long enough without one.
  void update();

  /// 1 if the gradients have overflowed although the scale can shrink no more.
  /// They are then not finite for another reason.
  at::Tensor is_hopeless(const at::Tensor& overflow) const;

  /// For a step that failed after unscale().
  void forget_overflow();

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  at::Tensor scale_;
  at::Tensor has_overflowed_;
  at::Tensor good_steps_;
};

}  // namespace levin::detail
