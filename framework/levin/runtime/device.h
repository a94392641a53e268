// Which device a process trains on.
#pragma once

#include <string_view>

#include <c10/core/DeviceGuard.h>

#include <levin/core/options.h>

namespace levin::detail {

/// The machine's GPUs: the devices of LibTorch's accelerator, of whatever kind.
struct Gpus {
  at::DeviceType type = at::kCUDA;
  int count = 0;
};

/// Those that a run may use. `accelerator` is "auto", "cpu", "cuda" or "gpu".
Gpus find_gpus(std::string_view accelerator);

/// The GPU of that index, or the CPU if there are no GPUs and `accelerator`
/// allows it. If the machine lacks the device, that is an Error at `place`.
LEVIN_API at::Device choose_device(std::string_view accelerator,
                                   const Options& place, Gpus gpus, int index);

/// Makes a device the current one, and keeps its backward passes on the calling
/// thread.
///
/// Autograd would hand them to a thread of its own. That costs time, and it
/// orders the sums of a second derivative by how many operations each thread
/// has run so far, so a resumed run could round differently.
class DeviceScope {
 public:
  explicit DeviceScope(at::Device device);
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  c10::DeviceGuard device_;
  bool was_multithreaded_;
};

}  // namespace levin::detail
