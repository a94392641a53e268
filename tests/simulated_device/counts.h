// What the simulated accelerator has been asked to do. A program that links its
// library, or has it preloaded, has that accelerator.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace simulated {

struct Counts {
  /// Kernels and copies. A _foreach_ or _fused_ operator is one call. Views and
  /// allocations are none.
  int64_t calls = 0;

  /// Times that the host waited for the device's results: item(), a blocking
  /// copy to the host, an operator such as nonzero whose shape depends on
  /// values, and any kind of synchronize.
  int64_t read_backs = 0;

  /// Copies to the device that are not asynchronous ones from pinned memory.
  /// They stall a GPU's queue just as a read-back does.
  int64_t blocking_uploads = 0;

  /// All three by operator, to explain a count that was not expected.
  std::map<std::string, int64_t> by_operator{};
};

/// The counts of all threads and devices since the call before.
[[gnu::visibility("default")]] Counts take_counts();

template <typename Work>
Counts counts_of(const Work& work) {
  take_counts();
  work();
  return take_counts();
}

}  // namespace simulated
