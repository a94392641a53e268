#include <levin/support/random.h>
#include <levin/support/random_streams.h>

namespace levin::detail {

at::Generator RandomStreams::generator(const std::string& path) {
  at::Generator& generator = generators_[path];
  if (!generator.defined()) {
    generator = make_generator(derive_seed(seed, path, {rank_}));
  }
  return generator;
}

void RandomStreams::save(StateDict& state) const {
  for (const auto& [path, generator] : generators_) {
    state.set(path + "generator", generator_state(generator));
  }
}

void RandomStreams::load(const StateDict& state) {
  // A generator that the state lacks had not been used yet, so it starts over.
  for (const auto& [path, generator] : generators_) {
    reseed(generator, derive_seed(seed, path, {rank_}));
  }
  for (const auto& name : state.names()) {
    const auto path = name.substr(0, name.rfind('/') + 1);
    set_generator_state(generator(path), state.tensor(name));
  }
}

void GlobalGenerators::save(StateDict& state) const {
  state.set("cpu", generator_state(global_generator()));
  if (!device.is_cpu()) {
    state.set("device", generator_state(global_generator(device)));
  }
}

void GlobalGenerators::load(const StateDict& state) const {
  if (state.contains("cpu")) {
    set_generator_state(global_generator(), state.tensor("cpu"));
  }
  if (state.contains("device") && !device.is_cpu()) {
    set_generator_state(global_generator(device), state.tensor("device"));
  }
}

}  // namespace levin::detail
