// Highway compiles a file once for each kind of processor, and picks a version
// at run time. Include this before any of its headers.
#pragma once

// What is left is AVX2, AVX-512, NEON and the compiler's baseline. The loops
// keep vectors in arrays, which those of no fixed size do not allow.
#define HWY_DISABLED_TARGETS                                           \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | \
   HWY_AVX10_2 | HWY_ALL_SVE | HWY_RVV)
