#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <c10/core/Event.h>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Keeps a loss or a gradient that is not finite from reaching the weights.
///
/// Reading a value on a GPU would stall every step. There, a bad one raises a
/// flag on the device, which stops all updates until the host reads the flag
/// and throws.
class FiniteCheck {
 public:
  enum class Mode : uint8_t { kOff, kAtOnce, kWithoutWaiting };

  explicit FiniteCheck(Mode mode = Mode::kAtOnce) : mode_(mode) {}

  bool is_on() const { return mode_ != Mode::kOff; }
  void set_step(int64_t step) { step_ = step; }

  /// For a run in which something may update weights without asking flag().
  void check_at_once();

  /// `complaint` is a literal that may mention {step} and {value}. `plugin` is
  /// the path of the Context in which the scalar was computed.
  void check(const at::Tensor& scalar, std::string_view complaint,
             const std::string& plugin);

  /// Call it just before an update. If `norm` is defined, it is the gradients'
  /// joint norm, which saves a pass over them.
  void check_gradients(const NamedTensors& parameters, const at::Tensor& norm);

  /// For gradients that are bad if `flag`, a float32 scalar, is 1 and not 0.
  void check_gradients_if(const at::Tensor& flag,
                          const NamedTensors& parameters);

  /// An error that comes late looks among these for a bad gradient to name.
  void set_suspects(NamedTensors parameters) {
    suspects_ = std::move(parameters);
  }

  /// A float32 scalar on the device, which is 1 if updates must be skipped. It
  /// is undefined if every value has been read.
  at::Tensor flag();

  /// Starts to copy the flag to the host, so that settle() need not wait if
  /// something else waits for the device in between.
  void start_reading();

  /// Throws for the first value that was not finite. Updates then go on, unless
  /// `is_window_open` says that its gradients may not have been dropped yet.
  void settle(bool is_window_open);

  /// Whether it holds so many values that it is time for settle().
  bool is_full() const;
  void forget();

  /// These take back the values of a step that has failed.
  size_t unread_count() const { return unread_.size(); }
  void keep_only(size_t count);

 private:
  struct Unread {
    at::Tensor scalar;
    std::string_view complaint;
    std::string plugin;
    int64_t step;
  };

  void read(const Unread& value) const;
  void flag_gradients(const NamedTensors& parameters);

  /// Raises the flag if a value that it does not cover yet is bad, or if one of
  /// the float32 tensors in `more` is.
  void update_flag(at::Device device, std::vector<at::Tensor> more = {});

  Mode mode_;
  int64_t step_ = 0;
  NamedTensors suspects_;

  std::vector<Unread> unread_;
  size_t flagged_ = 0;  // how many of them the flag covers
  at::Tensor flag_;
  at::Tensor one_;

  at::Tensor flag_on_host_;
  std::optional<c10::Event> arrival_;
};

}  // namespace levin::detail
