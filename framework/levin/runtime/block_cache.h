#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

/// Keeps freed tensor memory for reuse in the next step. Without it, glibc
/// returns large blocks to the kernel, and each step faults their pages in
/// again.
///
/// The blocks are plain malloc blocks, so any thread may free one, with or
/// without a cache. A cache is used by one thread at a time.
class LEVIN_API BlockCache {
 public:
  static constexpr size_t kMostCachedBytes = size_t{1} << 30;

  BlockCache() = default;
  BlockCache(const BlockCache&) = delete;
  BlockCache& operator=(const BlockCache&) = delete;
  ~BlockCache();

  /// Makes the calling thread allocate tensor memory from `cache`. Null turns
  /// caching off for the thread.
  static void use(BlockCache* cache);

  void* take(size_t bytes);
  void give(void* block);

  size_t cached_bytes() const { return cached_bytes_; }

 private:
  struct Bin {
    std::vector<void*> blocks;
    size_t low_water_mark = 0;  // the fewest blocks held since the last sweep
  };

  void release(size_t bin, size_t count);
  void sweep();

  std::array<Bin, 128> bins_;
  size_t cached_bytes_ = 0;
  size_t missed_bytes_ = 0;
};

/// Makes CPU tensors use the calling thread's cache. An allocator that the host
/// program has set is left in place.
void install_block_allocator();

}  // namespace levin::detail
