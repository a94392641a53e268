#include <algorithm>
#include <bit>

#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>
#include <malloc.h>

#include <levin/runtime/block_cache.h>

namespace levin::detail {
namespace {

// An aligned malloc adds up to 40 bytes. If bins were closer than that, a block
// would come back to a bin in which no request of its size looks.
constexpr size_t kSmallestBlock = 256;
constexpr size_t kLargestBlock = BlockCache::kMostCachedBytes / 2;

// Each time cache misses have allocated this many bytes, a sweep frees the
// blocks that were not used since the previous sweep.
constexpr size_t kMissedBytesPerSweep = size_t{256} << 20;

thread_local BlockCache* current_cache = nullptr;

/// There are four bin sizes per power of two: 256, 320, 384, 448, 512 and so
/// on.
constexpr size_t size_of_bin(size_t bin) {
  return ((4 + (bin % 4)) * (kSmallestBlock / 4)) << (bin / 4);
}

/// The largest bin whose size is at most `bytes`.
constexpr size_t bin_within(size_t bytes) {
  const auto doublings =
      static_cast<size_t>(std::bit_width(bytes / kSmallestBlock)) - 1;
  return (4 * doublings) + (((bytes >> doublings) / (kSmallestBlock / 4)) % 4);
}

constexpr size_t bin_holding(size_t bytes) {
  return bytes <= kSmallestBlock ? 0 : bin_within(bytes - 1) + 1;
}

static_assert(size_of_bin(bin_holding(1000)) == 1024);
static_assert(size_of_bin(bin_within(1000)) == 896);

class BlockAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (current_cache == nullptr || bytes == 0 || bytes > kLargestBlock) {
      return c10::GetDefaultCPUAllocator()->allocate(bytes);
    }
    void* block = current_cache->take(bytes);
    return {block, block, &deallocate, c10::Device(c10::kCPU)};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &deallocate; }

  void copy_data(void* to, const void* from, size_t count) const override {
    default_copy_data(to, from, count);
  }

 private:
  static void deallocate(void* block) {
    if (current_cache == nullptr || block == nullptr) {
      c10::free_cpu(block);
    } else {
      current_cache->give(block);
    }
  }
};

}  // namespace

BlockCache::~BlockCache() {
  for (size_t bin = 0; bin < bins_.size(); ++bin) {
    release(bin, bins_[bin].blocks.size());
  }
}

void BlockCache::use(BlockCache* cache) {
  current_cache = cache;
}

void* BlockCache::take(size_t bytes) {
  // malloc may round a block up into the next bin, so look there too.
  const size_t wanted = bin_holding(bytes);
  for (const size_t index : {wanted, wanted + 1}) {
    Bin& bin = bins_[index];
    if (!bin.blocks.empty()) {
      void* block = bin.blocks.back();
      bin.blocks.pop_back();
      bin.low_water_mark = std::min(bin.low_water_mark, bin.blocks.size());
      cached_bytes_ -= size_of_bin(index);
      return block;
    }
  }

  missed_bytes_ += size_of_bin(wanted);
  if (missed_bytes_ > kMissedBytesPerSweep) {
    sweep();
  }
  return c10::alloc_cpu(size_of_bin(wanted));
}

void BlockCache::give(void* block) {
  constexpr size_t kMostBlocksPerBin = 4096;
  const size_t bytes = ::malloc_usable_size(block);
  if (bytes < kSmallestBlock || cached_bytes_ + bytes > kMostCachedBytes ||
      bins_[bin_within(bytes)].blocks.size() == kMostBlocksPerBin) {
    c10::free_cpu(block);
    return;
  }
  bins_[bin_within(bytes)].blocks.push_back(block);
  cached_bytes_ += size_of_bin(bin_within(bytes));
}

void BlockCache::release(size_t bin, size_t count) {
  auto& blocks = bins_[bin].blocks;
  for (; count > 0; --count) {
    c10::free_cpu(blocks.back());
    blocks.pop_back();
    cached_bytes_ -= size_of_bin(bin);
  }
}

void BlockCache::sweep() {
  for (size_t bin = 0; bin < bins_.size(); ++bin) {
    release(bin, bins_[bin].low_water_mark);
    bins_[bin].low_water_mark = bins_[bin].blocks.size();
  }
  missed_bytes_ = 0;
}

void install_block_allocator() {
  // On other architectures LibTorch may use mimalloc, whose blocks glibc's
  // malloc_usable_size cannot measure.
#ifdef __x86_64__
  if (c10::GetCPUAllocator() == c10::GetDefaultCPUAllocator()) {
    // The allocator is never deleted, since tensors keep pointers to it.
    c10::SetCPUAllocator(new BlockAllocator);
  }
#endif
}

}  // namespace levin::detail
