#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <c10/core/Event.h>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Keeps a loss that is not finite from reaching the weights.
///
/// Reading a loss on a GPU would stall every step. There, such a loss raises a
/// flag on the device, which stops all updates until the host reads the flag
/// and throws.
class FiniteCheck {
 public:
  enum class Mode : uint8_t { kOff, kAtOnce, kWithoutWaiting };

  explicit FiniteCheck(Mode mode = Mode::kAtOnce) : mode_(mode) {}

  void set_step(int64_t step) { step_ = step; }

  /// For a run in which something may update weights without asking flag().
  void check_at_once();

  /// `complaint` is a literal that may mention {step} and {value}. `plugin` is
  /// the path of the Context in which the scalar was computed.
  void check(const at::Tensor& scalar, std::string_view complaint,
             const std::string& plugin);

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

 private:
  struct Unread {
    at::Tensor scalar;
    std::string_view complaint;
    std::string plugin;
    int64_t step;
  };

  static void read(const Unread& value);

  Mode mode_;
  int64_t step_ = 0;

  std::vector<Unread> unread_;
  size_t flagged_ = 0;  // how many of them the flag covers
  at::Tensor flag_;
  at::Tensor one_;

  at::Tensor flag_on_host_;
  std::optional<c10::Event> arrival_;
};

}  // namespace levin::detail
