#pragma once

// Compiles a function once for each vector width, and lets the dynamic linker
// pick the version for the processor. It is off under TSan, whose runtime is
// not ready when the linker picks, and with Clang, which fails to emit the
// inline functions that such a function calls.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define LEVIN_VECTORISED \
  __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define LEVIN_VECTORISED
#endif
