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
  bool channels_last = true;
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
    bool sets_flushing_;
  };

  /// The calling thread's tuning, or null on the stock path.
  static Tuning* current();

  const TuningOptions options;
  BlockCache blocks;

  /// Whether a convolution has put out a layout that its caller did not ask
  /// for, which view() must then allow for.
  bool has_changed_layouts = false;

  /// Of the latest copies that view() made for that reason.
  std::vector<c10::VariableVersion> versions_of_copies;
  bool has_warned_of_write = false;
};

}  // namespace levin::detail
