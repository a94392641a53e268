#include <ATen/DeviceAccelerator.h>
#include <fmt/format.h>

#include <levin/runtime/device.h>

namespace levin::detail {

Gpus find_gpus(std::string_view accelerator) {
  if (accelerator == "cpu") {
    return {};
  }
  const auto type = at::accelerator::getAccelerator();
  if (!type || (accelerator == "cuda" && type != at::kCUDA)) {
    return {};
  }
  return {.type = *type, .count = at::accelerator::deviceCount()};
}

at::Device choose_device(std::string_view accelerator, const Options& place,
                         Gpus gpus, int index) {
  if (index < gpus.count) {
    return {gpus.type, static_cast<c10::DeviceIndex>(index)};
  }
  if (gpus.count > 0) {
    place.fail(fmt::format(
        "needs GPU {}, but found {}. Each process needs a GPU of its own, so "
        "start fewer processes, or use \"cpu\"",
        index, gpus.count));
  }
  if (accelerator != "auto" && accelerator != "cpu") {
    place.fail(fmt::format(
        "is \"{}\", but found no such GPU. Use \"cpu\", or a LibTorch built "
        "with CUDA on a machine that has a GPU",
        accelerator));
  }
  return at::kCPU;
}

}  // namespace levin::detail
