#include <ATen/Context.h>
#include <fmt/format.h>

#include <levin/runtime/device.h>
#include <levin/support/env.h>

namespace levin::detail {

int count_gpus(std::string_view accelerator) {
  return accelerator == "cpu" ? 0 : static_cast<int>(at::getNumGPUs());
}

at::Device choose_device(std::string_view accelerator, const Options& place,
                         int gpus, int local_rank) {
  // Under srun --gpus-per-task, each rank sees only its own device.
  if (gpus == 1 && env_variable("SLURM_PROCID")) {
    local_rank = 0;
  }
  if (gpus > local_rank) {
    return {at::kCUDA, static_cast<c10::DeviceIndex>(local_rank)};
  }
  if (gpus > 0 || (accelerator != "auto" && accelerator != "cpu")) {
    place.fail(fmt::format(
        "needs CUDA device {}, but found {} CUDA devices. Use \"cpu\", or a "
        "LibTorch built with CUDA on a machine that has enough",
        local_rank, gpus));
  }
  return at::kCPU;
}

}  // namespace levin::detail
