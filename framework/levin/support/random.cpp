#include <mutex>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/DeviceAccelerator.h>

#include <levin/support/random.h>

namespace levin::detail {
namespace {

/// What this thread's Scopes hold, oldest first.
thread_local std::vector<std::weak_ptr<const std::shared_ptr<OwnGenerators>>>
    scope_entries;

/// One round of SplitMix64.
uint64_t scrambled(uint64_t value) {
  value += 0x9E3779B97F4A7C15;
  value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
  value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
  return value ^ (value >> 31);
}

}  // namespace

uint64_t derive_seed(uint64_t seed, std::string_view purpose,
                     std::initializer_list<int64_t> indices) {
  uint64_t state = scrambled(seed);
  for (const char letter : purpose) {
    state = scrambled(state ^ static_cast<unsigned char>(letter));
  }
  for (const int64_t index : indices) {
    state = scrambled(state ^ static_cast<uint64_t>(index));
  }
  return state;
}

at::Generator make_generator(uint64_t seed) {
  return at::make_generator<at::CPUGeneratorImpl>(seed);
}

OwnGenerators::Scope::Scope(std::shared_ptr<OwnGenerators> generators)
    : entry_(std::make_shared<const std::shared_ptr<OwnGenerators>>(
          std::move(generators))) {
  std::erase_if(scope_entries,
                [](const auto& entry) { return entry.expired(); });
  scope_entries.emplace_back(entry_);
}

std::shared_ptr<OwnGenerators> OwnGenerators::current() {
  for (; !scope_entries.empty(); scope_entries.pop_back()) {
    if (const auto entry = scope_entries.back().lock()) {
      return *entry;
    }
  }
  return nullptr;
}

at::Generator OwnGenerators::on(at::Device device) {
  if (device.is_cpu()) {
    device = at::kCPU;
  } else if (!device.has_index()) {
    device.set_index(at::accelerator::getDeviceIndex());
  }

  at::Generator& generator = generators_[{device.type(), device.index()}];
  if (!generator.defined()) {
    generator = device.is_cpu()
                    ? make_generator(seed_)
                    : at::globalContext().defaultGenerator(device).clone();
    reseed(generator, seed_);
  }
  return generator;
}

void OwnGenerators::reseed_all(uint64_t seed) {
  seed_ = seed;
  for (const auto& [device, generator] : generators_) {
    reseed(generator, seed);
  }
}

at::Generator global_generator(at::Device device) {
  const auto own = OwnGenerators::current();
  return own ? own->on(device) : at::globalContext().defaultGenerator(device);
}

at::Tensor generator_state(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  return generator.get_state();
}

void set_generator_state(at::Generator generator, const at::Tensor& state) {
  const std::scoped_lock lock(generator.mutex());
  generator.set_state(state);
}

void reseed(at::Generator generator, uint64_t seed) {
  const std::scoped_lock lock(generator.mutex());
  generator.set_current_seed(seed);
}

RandomStateGuard::RandomStateGuard(at::Device device)
    : generator_(global_generator(device)),
      state_(generator_state(generator_)) {}

RandomStateGuard::~RandomStateGuard() {
  set_generator_state(generator_, state_);
}

}  // namespace levin::detail
