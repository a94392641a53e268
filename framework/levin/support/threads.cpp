#include <algorithm>

#ifdef _OPENMP
#include <omp.h>
#endif

#include <ATen/Parallel.h>

#include <levin/support/threads.h>

namespace levin::detail {
namespace {

#ifdef _OPENMP
/// Some limits are specific to one OpenMP runtime, so the only way to learn
/// them all is to start a team.
int threads_granted(int asked) {
  if (omp_get_active_level() >= omp_get_max_active_levels()) {
    return 1;
  }

  thread_local int last_asked = 1;
  thread_local int last_granted = 1;
  if (asked != last_asked) {
    int granted = 0;
#pragma omp parallel num_threads(asked) reduction(+ : granted)
    granted += 1;
    last_asked = asked;
    last_granted = granted;
  }
  return last_granted;
}
#endif

}  // namespace

void on_every_thread([[maybe_unused]] int threads,
                     c10::function_ref<void()> work) {
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
#endif
  work();
}

void in_parts(int64_t count, int64_t parts,
              c10::function_ref<void(int64_t, int64_t)> work) {
  parts = std::min(parts, count);
  if (parts <= 1) {
    work(0, count);
    return;
  }

#ifdef _OPENMP
#pragma omp parallel for schedule(static)
#endif
  for (int64_t part = 0; part < parts; ++part) {
    work(count * part / parts, count * (part + 1) / parts);
  }
}

// Changing the thread count instead would make the runtime resize its team.
OneThreadGuard::OneThreadGuard([[maybe_unused]] bool is_active) {
#ifdef _OPENMP
  if (is_active) {
    levels_before_ = omp_get_max_active_levels();
    omp_set_max_active_levels(0);
  }
#endif
}

OneThreadGuard::~OneThreadGuard() {
#ifdef _OPENMP
  if (levels_before_ != 0) {
    omp_set_max_active_levels(levels_before_);
  }
#endif
}

FullTeamGuard::FullTeamGuard() {
#ifdef _OPENMP
  // On a new thread LibTorch sets the count at first use, so that comes first.
  const int asked = at::get_num_threads();

  was_dynamic_ = omp_get_dynamic() != 0;
  if (was_dynamic_) {
    omp_set_dynamic(0);
  }
  if (const int granted = threads_granted(asked); granted < asked) {
    threads_before_ = asked;
    omp_set_num_threads(granted);
  }
#endif
}

FullTeamGuard::~FullTeamGuard() {
#ifdef _OPENMP
  if (threads_before_ != 0) {
    omp_set_num_threads(threads_before_);
  }
  if (was_dynamic_) {
    omp_set_dynamic(1);
  }
#endif
}

}  // namespace levin::detail
