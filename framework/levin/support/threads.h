// OpenMP, for files that are compiled without it.
#pragma once

#include <cstdint>

#include <c10/util/FunctionRef.h>

namespace levin::detail {

/// Waking another thread costs more than working through this many elements.
constexpr int64_t kFewElements = 8192;

/// LibTorch's own elementwise kernels take a thread for each this many.
constexpr int64_t kElementsPerThread = 4 * kFewElements;

/// Calls `work` once on each of `threads` threads, the caller's among them.
void on_every_thread(int threads, c10::function_ref<void()> work);

/// Cuts [0, count) into `parts` ranges, and calls work(begin, end) on them side
/// by side. The cuts depend on nothing else, so results repeat to the bit.
void in_parts(int64_t count, int64_t parts,
              c10::function_ref<void(int64_t, int64_t)> work);

/// While it lives, parallel loops that this thread starts run on it alone.
/// Only for ATen's own loops: oneDNN's count on the threads that they ask for.
class OneThreadGuard {
 public:
  explicit OneThreadGuard(bool is_active);
  OneThreadGuard(const OneThreadGuard&) = delete;
  OneThreadGuard& operator=(const OneThreadGuard&) = delete;
  ~OneThreadGuard();

 private:
  [[maybe_unused]] int levels_before_ = 0;
};

/// While it lives, this thread gets all the threads that it asks OpenMP for.
///
/// oneDNN, and so LibTorch's convolutions too, plan for that many, and leave
/// the share of any that do not come undone. So OMP_DYNAMIC is switched off,
/// and the count is lowered to what OMP_THREAD_LIMIT and its kin allow.
class FullTeamGuard {
 public:
  FullTeamGuard();
  FullTeamGuard(const FullTeamGuard&) = delete;
  FullTeamGuard& operator=(const FullTeamGuard&) = delete;
  ~FullTeamGuard();

 private:
  [[maybe_unused]] bool was_dynamic_ = false;
  [[maybe_unused]] int threads_before_ = 0;
};

}  // namespace levin::detail
