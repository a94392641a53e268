#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include <levin/core/api.h>

namespace levin::detail {

/// Freed tensor memory, kept for the next step. glibc hands large blocks back
/// to the kernel, and each step would then fault their pages in again.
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

  /// Sends the calling thread's tensor memory through `cache`, or through none.
  static void use(BlockCache* cache);

  void* take(size_t bytes);
  void give(void* block);

  size_t cached_bytes() const { return cached_bytes_; }

 private:
  struct Bin {
    std::vector<void*> blocks;
    size_t fewest_lately = 0;  // that many lay unused since the last sweep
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
