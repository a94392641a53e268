#include "simulated_device/backend/generator.h"

#include <map>
#include <mutex>

#include <ATen/CPUGeneratorImpl.h>

#include "simulated_device/backend/memory.h"

namespace simulated {
namespace {

/// As on a GPU, a seed gives other numbers than it gives on the CPU.
constexpr uint64_t kSeedMask = 0x5EED5EED;

class DeviceGenerator final : public c10::GeneratorImpl {
 public:
  explicit DeviceGenerator(c10::DeviceIndex index)
      : GeneratorImpl({kDevice, index},
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)) {}

  void set_current_seed(uint64_t seed) override {
    host.set_current_seed(seed ^ kSeedMask);
  }
  uint64_t current_seed() const override {
    return host.current_seed() ^ kSeedMask;
  }
  uint64_t seed() override { return host.seed() ^ kSeedMask; }
  void set_offset(uint64_t offset) override { host.set_offset(offset); }
  uint64_t get_offset() const override { return host.get_offset(); }
  void set_state(const c10::TensorImpl& state) override {
    host.unsafeGetGeneratorImpl()->set_state(state);
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    return host.unsafeGetGeneratorImpl()->get_state();
  }

  at::Generator host =
      at::detail::createCPUGenerator(c10::default_rng_seed_val ^ kSeedMask);

 private:
  DeviceGenerator* clone_impl() const override {
    auto* copy = new DeviceGenerator(device().index());
    copy->host = host.clone();
    return copy;
  }
};

}  // namespace

at::Generator make_generator(c10::DeviceIndex index) {
  return at::make_generator<DeviceGenerator>(index);
}

const at::Generator& default_generator(c10::DeviceIndex index) {
  static std::mutex mutex;
  static auto* const generators = new std::map<c10::DeviceIndex, at::Generator>;

  const std::scoped_lock lock(mutex);
  at::Generator& generator = (*generators)[index];
  if (!generator.defined()) {
    generator = make_generator(index);
  }
  return generator;
}

at::Generator host_generator(const at::Generator& generator) {
  TORCH_CHECK(generator.device().type() == kDevice, "Expected a '", kDevice,
              "' device type for generator but found '",
              generator.device().type(), "'");
  return generator.get<DeviceGenerator>()->host;
}

}  // namespace simulated
