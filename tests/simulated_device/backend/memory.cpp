#include "simulated_device/backend/memory.h"

#include <cstring>
#include <map>
#include <mutex>

#include <ATen/DeviceAccelerator.h>
#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/alloc_cpu.h>

namespace simulated {
namespace {

/// Turns a host's address into the device's, and back.
void* translated(const void* address) {
  // No x86-64 or AArch64 process has memory with this bit in its address.
  constexpr uintptr_t kDeviceBit = uintptr_t{1} << 55;
  const uintptr_t bits = reinterpret_cast<uintptr_t>(address) ^ kDeviceBit;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return address == nullptr ? nullptr : reinterpret_cast<void*>(bits);
}

void release_host_storage(void* storage) {
  delete static_cast<c10::Storage*>(storage);
}

c10::DataPtr device_pointer(const c10::Storage& host, c10::Device device) {
  return {translated(host.data()), new c10::Storage(host),
          &release_host_storage, device};
}

class DeviceMemory final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    const c10::Storage host(c10::Storage::use_byte_size_t(), bytes,
                            c10::GetDefaultCPUAllocator(), /*resizable=*/true);
    return device_pointer(host, {kDevice, at::accelerator::getDeviceIndex()});
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(translated(to), translated(from), bytes);
  }

  // There is no cache, and there are no statistics.
  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t) override {}
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(
      c10::DeviceIndex) override {
    return {};
  }
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override {}
};

class PinnedMemory final : public at::HostAllocator {
 public:
  static PinnedMemory& instance() {
    static auto* const memory = new PinnedMemory;
    return *memory;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* block = c10::alloc_cpu(bytes);
    const std::scoped_lock lock(mutex_);
    sizes_[reinterpret_cast<uintptr_t>(block)] = bytes;
    return {block, block, &release, c10::kCPU};
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  bool holds(const void* pointer) {
    const auto address = reinterpret_cast<uintptr_t>(pointer);
    const std::scoped_lock lock(mutex_);
    const auto after = sizes_.upper_bound(address);
    return after != sizes_.begin() &&
           address - std::prev(after)->first < std::prev(after)->second;
  }

  bool record_event(void*, void*, c10::Stream) override { return true; }
  void empty_cache() override {}
  at::HostStats get_stats() override { return {}; }
  void reset_accumulated_stats() override {}
  void reset_peak_stats() override {}

 private:
  static void release(void* block) {
    const std::scoped_lock lock(instance().mutex_);
    instance().sizes_.erase(reinterpret_cast<uintptr_t>(block));
    c10::free_cpu(block);
  }

  std::mutex mutex_;
  std::map<uintptr_t, size_t> sizes_;
};

}  // namespace

c10::Storage host_storage(const c10::Storage& storage) {
  const c10::DataPtr& pointer = storage.data_ptr();
  if (const auto* host =
          pointer.cast_context<c10::Storage>(&release_host_storage)) {
    return *host;
  }
  // from_blob has made it, from the address of another tensor.
  return {c10::Storage::use_byte_size_t(), storage.nbytes(),
          c10::DataPtr(translated(pointer.get()), c10::kCPU)};
}

c10::Storage device_storage(const c10::Storage& host, c10::Device device) {
  return {c10::Storage::use_byte_size_t(), host.nbytes(),
          device_pointer(host, device), c10::GetAllocator(kDevice),
          /*resizable=*/true};
}

void follow_resize(const c10::Storage& storage, const c10::Storage& host) {
  if (storage.nbytes() != host.nbytes()) {
    storage.set_data_ptr_noswap(device_pointer(host, storage.device()));
    storage.set_nbytes(host.nbytes());
  }
}

c10::Allocator* pinned_allocator() {
  return &PinnedMemory::instance();
}

bool is_pinned(const void* address) {
  return PinnedMemory::instance().holds(address);
}

void register_allocators() {
  c10::SetAllocator(kDevice, new DeviceMemory);
  at::setHostAllocator(kDevice, &PinnedMemory::instance());
}

}  // namespace simulated
