// Makes the device known to LibTorch as the machine's accelerator.
#include <array>
#include <atomic>
#include <cstdlib>
#include <string>
#include <utility>

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "simulated_device/backend/generator.h"
#include "simulated_device/backend/graph.h"
#include "simulated_device/backend/memory.h"
#include "simulated_device/backend/queue.h"

namespace simulated {
namespace {

using c10::Device;
using c10::DeviceIndex;
using c10::Stream;

constexpr int kMostDevices = 8;

thread_local DeviceIndex current_index = 0;
thread_local std::array<c10::StreamId, kMostDevices> current_streams{};

DeviceIndex device_count() {
  static const char* const wanted = std::getenv("SIMULATED_DEVICES");
  static const long count =
      wanted == nullptr ? 1 : std::strtol(wanted, nullptr, 10);
  return static_cast<DeviceIndex>(std::min<long>(count, kMostDevices));
}

/// -1 stands for the current device.
DeviceIndex resolved(DeviceIndex index) {
  TORCH_CHECK(index < device_count(), "there is no simulated device ", +index);
  return index < 0 ? current_index : index;
}

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDevice; }
  DeviceIndex deviceCount() const noexcept override { return device_count(); }

  Device getDevice() const override { return {kDevice, current_index}; }
  Device exchangeDevice(Device device) const override {
    return {kDevice, std::exchange(current_index, resolved(device.index()))};
  }
  void setDevice(Device device) const override { exchangeDevice(device); }
  void uncheckedSetDevice(Device device) const noexcept override {
    current_index = device.has_index() ? device.index() : current_index;
  }

  Stream getStream(Device device) const override {
    return stream(device, current_streams.at(resolved(device.index())));
  }
  Stream getDefaultStream(Device device) const override {
    return stream(device, 0);
  }
  Stream getNewStream(Device device, int) const override {
    static std::atomic<c10::StreamId> newest = 0;
    return stream(device, ++newest);
  }
  Stream getStreamFromGlobalPool(Device device, bool) const override {
    return getNewStream(device, 0);
  }
  Stream exchangeStream(Stream next) const override {
    return stream(
        next.device(),
        std::exchange(current_streams.at(next.device_index()), next.id()));
  }

  // Work is done in the order in which it is given, so events need no state.
  void record(void**, const Stream&, DeviceIndex,
              c10::EventFlag) const override {}
  void block(void*, const Stream&) const override {}

  bool queryEvent(void*) const override {
    finish_queue();
    return true;
  }
  bool queryStream(const Stream&) const override {
    finish_queue();
    return true;
  }
  void synchronizeEvent(void*) const override {
    count_read_back("synchronizing an event");
  }
  void synchronizeStream(const Stream&) const override {
    count_read_back("synchronizing a stream");
  }
  void synchronizeDevice(DeviceIndex) const override {
    count_read_back("synchronizing the device");
  }

 private:
  static Stream stream(Device device, c10::StreamId id) {
    return Stream(Stream::UNSAFE, {kDevice, resolved(device.index())}, id);
  }
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return device_count() > 0; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  DeviceIndex deviceCount() const override { return device_count(); }
  DeviceIndex getCurrentDevice() const override { return current_index; }

  const at::Generator& getDefaultGenerator(DeviceIndex index) const override {
    return default_generator(resolved(index));
  }
  at::Generator getNewGenerator(DeviceIndex index) const override {
    return make_generator(resolved(index));
  }

  c10::Allocator* getPinnedMemoryAllocator() const override {
    return pinned_allocator();
  }
  bool isPinnedPtr(const void* address) const override {
    return is_pinned(address);
  }
  Device getDeviceFromPtr(void*) const override {
    return {kDevice, current_index};
  }
};

[[gnu::constructor]] void register_accelerator() {
  c10::register_privateuse1_backend("simulated");
  c10::impl::registerDeviceGuard(kDevice, new Guard);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  register_allocators();
  register_graphs();
}

}  // namespace
}  // namespace simulated
