#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include <levin/core/group.h>
#include <levin/core/tensor.h>
#include <levin/distributed/pieces.h>

namespace levin::detail {

/// What a rank's gradients stand for. Multiplied by `factor`, they are the sum
/// of weight * gradient over its batches, whose weights add up to `weight`.
/// With a factor of 0, they are left out.
struct GradientShare {
  double factor = 0;
  double weight = 0;

  /// Whether anything but the optimizer will look at the mean gradients.
  bool is_watched = false;
};

struct SyncOptions {
  int64_t bucket_bytes = int64_t{4} << 20;

  /// Whether float32 gradients travel as bfloat16.
  bool compresses = false;

  /// This rank's piece of a parameter, if the optimizer takes only that. The
  /// other ranks' parts of the gradient are then not needed.
  std::function<Piece(const at::Tensor& parameter)> piece_of =
      [](const at::Tensor&) { return Piece(); };
};

/// The tensors that hold a rank's gradients once they have been scattered.
struct ScatteredGradients {
  /// Each rank has other parts of these.
  NamedTensors pieces;

  /// All ranks have these alike.
  NamedTensors wholes;

  /// Both, in the order of the parameters.
  NamedTensors all;
};

/// Turns each rank's gradients into their weighted mean over all ranks.
class GradientReducer {
 public:
  virtual ~GradientReducer() = default;

  /// Lets the next backward pass send each gradient as soon as it is ready. A
  /// rank without data calls neither this nor after_backward().
  virtual void before_last_backward(double /*factor*/) {}
  virtual void after_backward() = 0;

  /// Every rank calls it, even one without data. A parameter is left without a
  /// gradient if no rank has one for it.
  virtual void finish(const GradientShare& share) = 0;

  /// Null if finish() has left all gradients with their parameters.
  virtual const ScatteredGradients* scattered() const { return nullptr; }

  /// Every rank calls it once a parameter has got another shape.
  virtual void follow_resize() = 0;
};

class GradientExchange;

/// The reducer that averages once for each optimizer step.
class GradientSync final : public GradientReducer {
 public:
  /// `parameters` must outlive it.
  GradientSync(const Group& group, const NamedTensors& parameters,
               SyncOptions options = {});
  ~GradientSync() override;

  void before_last_backward(double factor) override;
  void after_backward() override;
  void finish(const GradientShare& share) override;
  const ScatteredGradients* scattered() const override;
  void follow_resize() override;

 private:
  Group group_;
  const NamedTensors& parameters_;
  SyncOptions options_;
  std::unique_ptr<GradientExchange> exchange_;  // null in a group of one
};

}  // namespace levin::detail
