#include <ATen/autocast_mode.h>
#include <fmt/format.h>

#include <levin/runtime/precision.h>
#include <levin/support/env.h>

namespace levin::detail {

Placement Placement::from(const Options& trainer, int local_rank) {
  Placement placement;

  const auto accelerator =
      trainer.choice("accelerator", {"auto", "cpu", "cuda", "gpu"});
  const int gpus =
      accelerator == "cpu" ? 0 : static_cast<int>(at::getNumGPUs());

  // srun --gpus-per-task shows each rank its own device alone.
  if (gpus == 1 && env_variable("SLURM_PROCID")) {
    local_rank = 0;
  }
  if (gpus > local_rank) {
    placement.device = {at::kCUDA, static_cast<c10::DeviceIndex>(local_rank)};
  } else if (gpus > 0 || (accelerator != "auto" && accelerator != "cpu")) {
    trainer["accelerator"].fail(fmt::format(
        "needs CUDA device {}, but found {} CUDA devices. Use \"cpu\", or a "
        "LibTorch built with CUDA on a machine that has enough",
        local_rank, gpus));
  }

  const auto precision = trainer.choice(
      "precision", {"32-true", "64-true", "bf16-mixed", "16-mixed"});
  if (precision == "64-true") {
    placement.storage_type = at::kDouble;
  } else if (precision != "32-true") {
    placement.autocast_type =
        precision == "16-mixed" ? at::kHalf : at::kBFloat16;
  }
  return placement;
}

Batch Placement::place(Batch batch) const {
  for (const auto& [name, tensor] : batch.fields()) {
    if (tensor.device() != device) {
      // A copy is only asynchronous from pinned memory. Pinning keeps strides,
      // so it suits neither an expanded tensor nor a slice.
      const bool uploads = tensor.is_cpu() && tensor.layout() == at::kStrided &&
                           tensor.is_non_overlapping_and_dense();
      batch.set(name, (uploads ? tensor.pin_memory() : tensor)
                          .to(device, /*non_blocking=*/uploads));
    }
    if (storage_type && tensor.is_floating_point()) {
      batch.set(name, tensor.to(*storage_type));
    }
  }
  return batch;
}

PrecisionGuard::Autocast PrecisionGuard::exchange(const Autocast& wanted) {
  namespace autocast = at::autocast;
  const Autocast before{
      .device = wanted.device,
      .is_enabled = autocast::is_autocast_enabled(wanted.device),
      .is_caching = autocast::is_autocast_cache_enabled(),
      .type = autocast::get_autocast_dtype(wanted.device)};
  autocast::set_autocast_enabled(wanted.device, wanted.is_enabled);
  autocast::set_autocast_cache_enabled(wanted.is_caching);
  autocast::set_autocast_dtype(wanted.device, wanted.type);
  return before;
}

PrecisionGuard::PrecisionGuard(const Placement& placement) {
  if (placement.autocast_type) {
    // The cache of cast weights stays off. An entry made under no-grad cuts
    // the gradient, and one made before an adversary's step goes stale.
    autocast_before_ = exchange({.device = placement.device.type(),
                                 .is_enabled = true,
                                 .is_caching = false,
                                 .type = *placement.autocast_type});
  }
}

PrecisionGuard::~PrecisionGuard() {
  if (autocast_before_) {
    exchange(*autocast_before_);
  }
}

}  // namespace levin::detail
