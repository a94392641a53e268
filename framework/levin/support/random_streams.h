#pragma once

#include <cstdint>
#include <map>
#include <string>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>

namespace levin::detail {

/// A run's seed, and the generators that its plugins draw from on this rank.
class LEVIN_API RandomStreams {
 public:
  RandomStreams(uint64_t seed, int rank) : seed(seed), rank_(rank) {}

  /// The generator of the plugin at `path`. It is made on first use.
  at::Generator generator(const std::string& path);

  /// These cover the generators, and not the seed.
  void save(StateDict& state) const;
  void load(const StateDict& state);

  /// A resume replaces it with the checkpoint's seed.
  uint64_t seed;

 private:
  int rank_;
  std::map<std::string, at::Generator> generators_;
};

/// LibTorch's own generators for the CPU and for a device, as saved state.
struct GlobalGenerators {
  at::Device device;

  void save(StateDict& state) const;
  void load(const StateDict& state) const;
};

}  // namespace levin::detail
