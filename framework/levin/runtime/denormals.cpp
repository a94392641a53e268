#include <limits>

#include <levin/runtime/denormals.h>

namespace levin::detail {

bool is_flushing_denormals() {
  const volatile float smallest_normal = std::numeric_limits<float>::min();
  return smallest_normal / 2 == 0;
}

void on_every_thread([[maybe_unused]] int threads, bool (*set)(bool),
                     bool flush) {
#ifdef _OPENMP
#pragma omp parallel num_threads(threads)
#endif
  set(flush);

  // Some OpenMP runtimes undo the caller's change when the region ends.
  set(flush);
}

}  // namespace levin::detail
