// The device's memory. Each block is a CPU storage in disguise: its address has
// a bit set that makes it invalid, so a host that reads through it crashes.
#pragma once

#include <c10/core/Storage.h>

namespace simulated {

constexpr auto kDevice = c10::DeviceType::PrivateUse1;

/// The CPU storage behind a storage of the device.
c10::Storage host_storage(const c10::Storage& storage);

/// A storage of the device that owns `host`.
c10::Storage device_storage(const c10::Storage& host, c10::Device device);

/// Updates `storage` if the CPU storage behind it has been resized.
void follow_resize(const c10::Storage& storage, const c10::Storage& host);

c10::Allocator* pinned_allocator();
bool is_pinned(const void* address);

void register_allocators();

}  // namespace simulated
