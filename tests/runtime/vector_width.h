#pragma once

#include <array>

#include <hwy/targets.h>

namespace testing {

/// While it lives, Levin's loops take the processor's best vectors (0), nothing
/// beyond AVX2 (1), or the portable path (2).
class VectorWidth {
 public:
  explicit VectorWidth(int level) {
    // Better targets have lower bits.
    constexpr std::array<int64_t, 3> kDisabled = {0, HWY_AVX2 - 1,
                                                  (2 * HWY_AVX2) - 1};
    hwy::DisableTargets(kDisabled.at(level));
  }
  VectorWidth(const VectorWidth&) = delete;
  VectorWidth& operator=(const VectorWidth&) = delete;
  ~VectorWidth() { hwy::DisableTargets(0); }
};

}  // namespace testing
