// Where a run computes, and in which types.
#pragma once

#include <optional>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin::detail {

struct Precision {
  /// What the model and floating-point fields are cast to, for 64-true.
  std::optional<at::ScalarType> storage_type{};

  /// What autocast computes in, for the mixed precisions.
  std::optional<at::ScalarType> autocast_type{};
};

struct Placement {
  at::Device device = at::kCPU;
  Precision precision{};

  /// The batch on the device and in the storage type.
  Batch place(Batch batch) const;
};

/// Runs a forward pass in a placement's precision.
class PrecisionGuard {
 public:
  explicit PrecisionGuard(const Placement& placement);
  PrecisionGuard(const PrecisionGuard&) = delete;
  PrecisionGuard& operator=(const PrecisionGuard&) = delete;
  ~PrecisionGuard();

 private:
  struct Autocast {
    at::DeviceType device;
    bool is_enabled;
    bool is_caching;
    at::ScalarType type;
  };
  static Autocast exchange(const Autocast& wanted);

  std::optional<Autocast> autocast_before_;
};

/// Turns autocast off, as backward passes and metrics need.
class NoAutocastGuard {
  c10::impl::ExcludeDispatchKeyGuard guard_{c10::autocast_dispatch_keyset};
};

/// The type that this thread autocasts to on such a device, if it does.
std::optional<at::ScalarType> autocast_type_on(at::DeviceType device);

}  // namespace levin::detail
