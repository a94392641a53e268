// The tuned path: faster kernels and memory for any torch::nn model.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>
#include <levin/runtime/block_cache.h>
#include <levin/support/threads.h>

namespace levin::detail {

struct TuningOptions {
  bool enabled = true;
  bool onednn_matmul = false;
  bool small_matmul = true;
  bool channels_last = false;
  bool flush_denormals = true;

  /// What a config without any of these keys gives on this machine.
  LEVIN_API static TuningOptions for_this_machine();
};

/// One run's tuning. It takes effect only on a thread that holds a Scope, so
/// the rest of the host program computes as it did before.
class LEVIN_API Tuning {
 public:
  explicit Tuning(const TuningOptions& options);

  class LEVIN_API Scope {
   public:
    explicit Scope(Tuning& tuning);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    FullTeamGuard team_;
    Tuning* outer_;
  };

  /// The calling thread's tuning, or null on the stock path.
  static Tuning* current();

  const TuningOptions options;
  BlockCache blocks;

  /// Whether a FlushGuard also reaches the worker threads. That wakes them, so
  /// it is for models that are large enough to use them anyway.
  bool flushes_on_every_thread = true;

  /// Whether a convolution has put out a layout that its caller did not ask
  /// for, which view() must then allow for.
  bool has_changed_layouts = false;

  /// Of the latest copies that view() made for that reason.
  std::vector<c10::VariableVersion> versions_of_copies;
  bool has_warned_of_write = false;
};

/// While it lives, denormal numbers count as zero on the tuned path. They are
/// slow, and arise in gradients and in an optimizer's averages.
///
/// A new thread inherits this mode for good, so the program's own code must not
/// run under the guard.
class LEVIN_API FlushGuard {
 public:
  FlushGuard();
  FlushGuard(const FlushGuard&) = delete;
  FlushGuard& operator=(const FlushGuard&) = delete;
  ~FlushGuard();

  static bool is_active();

 private:
  int threads_ = 0;  // whose mode it has changed
};

/// Suspends a FlushGuard, for the program's own code inside a backward pass.
class UnflushedGuard {
 public:
  UnflushedGuard();
  UnflushedGuard(const UnflushedGuard&) = delete;
  UnflushedGuard& operator=(const UnflushedGuard&) = delete;
  ~UnflushedGuard();

 private:
  int threads_;
};

}  // namespace levin::detail
