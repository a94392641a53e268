// What a rank can be asked to do. Each scenario takes its options from the
// config's "model", and returns what this rank saw, for a test to judge.
#pragma once

#include <levin/levin.h>

namespace worker {

using levin::Batch;
using levin::Options;
using levin::StateDict;
using levin::Step;
using levin::Trainer;
using torch::Tensor;
namespace nn = torch::nn;

StateDict classify(Trainer& trainer);
StateDict classify_graphs(Trainer& trainer);
StateDict generate(Trainer& trainer);
StateDict train_adversary(Trainer& trainer);
StateDict fit_scalar(Trainer& trainer);
StateDict average_losses(Trainer& trainer);
StateDict use_group(Trainer& trainer);
StateDict count_collectives(Trainer& trainer);
StateDict measure(Trainer& trainer);
StateDict normalize(Trainer& trainer);
StateDict normalize_with_held_sums(Trainer& trainer);
StateDict keep_optimizer(Trainer& trainer);
StateDict read_flight_recorder(Trainer& trainer);

/// A callback that makes the things in a list go wrong.
std::shared_ptr<levin::Callback> make_mishaps(const Options& list);

/// A group that the program has connected without Levin.
levin::Group connect_own_group(const Options& options);

inline void note_weights(const nn::Module& module, StateDict& seen) {
  for (const auto& part : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& weight : part) {
      if (weight->defined()) {
        seen.set("weights/" + weight.key(), weight.value());
      }
    }
  }
}

inline void note_results(const levin::Results& results, StateDict& seen) {
  for (const auto& [name, value] : results) {
    seen.set_number("results/" + name, value);
  }
}

/// Gives each rank other weights, so that only a broadcast makes them agree.
inline void shift_by_rank(const nn::Module& module, const levin::Group& group) {
  const torch::NoGradGuard no_grad;
  for (const auto& part : {module.parameters(), module.buffers()}) {
    for (const auto& weight : part) {
      weight.add_(group.rank());
    }
  }
}

}  // namespace worker
