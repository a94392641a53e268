#include <algorithm>

#include <levin/compile/record/buffer_table.h>
#include <levin/compile/record/random_watch.h>
#include <levin/core/tensors.h>
#include <levin/support/random.h>

namespace levin::detail::compile {

void RandomWatch::watch(const at::Generator& generator) {
  if (std::ranges::count(watched_, generator, &Watched::generator) == 0) {
    watched_.push_back({.generator = generator,
                        .state = bytes_of(generator_state(generator))});
  }
}

void RandomWatch::check() const {
  for (const auto& [generator, state] : watched_) {
    if (bytes_of(generator_state(generator)) != state) {
      throw Refusal{.cause = "sets the state of a random generator"};
    }
  }
}

void RandomWatch::accept() {
  for (auto& [generator, state] : watched_) {
    state = bytes_of(generator_state(generator));
  }
}

}  // namespace levin::detail::compile
