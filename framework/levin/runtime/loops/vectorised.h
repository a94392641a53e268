#pragma once

// Compiles a function for each width of vector. The dynamic linker picks the
// one that the processor has, which is too early for TSan's runtime. Clang
// leaves out the inline functions that such a function calls.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define LEVIN_VECTORISED \
  __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define LEVIN_VECTORISED
#endif
