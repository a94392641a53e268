#include <algorithm>

#ifdef _OPENMP
#include <omp.h>
#endif

#include <levin/core/threads.h>

namespace levin::detail {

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

}  // namespace levin::detail
