// Seeds and generators.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// A seed for one purpose, unrelated to that of any other purpose or indices.
/// The result never changes between releases: resumed runs depend on it.
LEVIN_API uint64_t derive_seed(uint64_t seed, std::string_view purpose,
                               std::initializer_list<int64_t> indices = {});

LEVIN_API at::Generator make_generator(uint64_t seed);

/// Generators that take the place of LibTorch's, on the threads that hold a
/// Scope. See levin::RandomStream.
class OwnGenerators {
 public:
  class Scope {
   public:
    /// With null, the thread draws from LibTorch's generators. The newest one
    /// that is alive counts, and they may end in any order.
    explicit Scope(std::shared_ptr<OwnGenerators> generators);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() = default;

   private:
    std::shared_ptr<const std::shared_ptr<OwnGenerators>> entry_;
  };

  explicit OwnGenerators(uint64_t seed) : seed_(seed) {}

  /// The calling thread's, or null.
  static std::shared_ptr<OwnGenerators> current();

  /// It is made on first use.
  at::Generator on(at::Device device);
  void reseed_all(uint64_t seed);

 private:
  uint64_t seed_;
  std::map<std::pair<at::DeviceType, at::DeviceIndex>, at::Generator>
      generators_;
};

/// What this thread draws from on a device, unless it names a generator.
at::Generator global_generator(at::Device device = at::kCPU);

at::Tensor generator_state(at::Generator generator);
void set_generator_state(at::Generator generator, const at::Tensor& state);
void reseed(at::Generator generator, uint64_t seed);

/// Puts a device's global generator back as it was.
class RandomStateGuard {
 public:
  explicit RandomStateGuard(at::Device device = at::kCPU);
  RandomStateGuard(const RandomStateGuard&) = delete;
  RandomStateGuard& operator=(const RandomStateGuard&) = delete;
  ~RandomStateGuard();

 private:
  at::Generator generator_;
  at::Tensor state_;
};

}  // namespace levin::detail
