#pragma once

#include <memory>

#include <c10/core/Device.h>
#include <c10/util/FunctionRef.h>

namespace levin::detail {

/// Work on an accelerator that is captured once, and then launched as a whole.
class DeviceGraph {
 public:
  /// Whether this LibTorch can capture work on such a device.
  static bool is_available(c10::Device device);

  /// Captures what `work` queues on the current stream. None of it runs.
  DeviceGraph(c10::Device device, c10::function_ref<void()> work);
  DeviceGraph(const DeviceGraph&) = delete;
  DeviceGraph& operator=(const DeviceGraph&) = delete;
  ~DeviceGraph();

  /// Queues it on the current stream. It uses the memory that it was captured
  /// with, and draws the random numbers that come next.
  void launch();

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

/// Runs `work`, and returns whether it made the host wait for the device, which
/// a graph cannot hold. Only CUDA can tell.
bool waits_for_device(c10::Device device, c10::function_ref<void()> work);

}  // namespace levin::detail
