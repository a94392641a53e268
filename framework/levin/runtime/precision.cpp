#include <ATen/autocast_mode.h>

#include <levin/runtime/precision.h>
#include <levin/runtime/upload.h>

namespace levin::detail {

Batch Placement::place(Batch batch) const {
  for (const auto& [name, tensor] : batch.fields()) {
    if (tensor.device() != device) {
      batch.set(name, upload(tensor, device));
    }
    if (precision.storage_type && tensor.is_floating_point()) {
      batch.set(name, tensor.to(*precision.storage_type));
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
  if (placement.precision.autocast_type) {
    // The cache of cast weights stays off. An entry made under no-grad cuts
    // the gradient, and one made before an adversary's step goes stale.
    autocast_before_ = exchange({.device = placement.device.type(),
                                 .is_enabled = true,
                                 .is_caching = false,
                                 .type = *placement.precision.autocast_type});
  }
}

PrecisionGuard::~PrecisionGuard() {
  if (autocast_before_) {
    exchange(*autocast_before_);
  }
}

std::optional<at::ScalarType> autocast_type_on(at::DeviceType device) {
  return at::autocast::is_autocast_enabled(device)
             ? std::optional(at::autocast::get_autocast_dtype(device))
             : std::nullopt;
}

}  // namespace levin::detail
