// One rank of the tests: distributed_worker CONFIG...
//
// It runs each config's scenario, and writes what it saw to CONFIG.RANK.
#include <iostream>
#include <map>

#include <levin/io/safetensors.h>

#include "baseline.h"
#include "scenarios.h"

namespace worker {
namespace {

/// Returns the signal that stopped it, or 0.
int run_scenario(const std::string& file) {
  const std::map<std::string, StateDict (*)(Trainer&)> scenarios = {
      {"average_losses", average_losses},
      {"classify", classify},
      {"classify_graphs", classify_graphs},
      {"count_collectives", count_collectives},
      {"fit_scalar", fit_scalar},
      {"generate", generate},
      {"keep_optimizer", keep_optimizer},
      {"measure", measure},
      {"normalize", normalize},
      {"normalize_with_held_sums", normalize_with_held_sums},
      {"read_flight_recorder", read_flight_recorder},
      {"train_adversary", train_adversary},
      {"use_group", use_group}};

  const Options config = Options::load(file);
  const Options model = config["model"];
  std::optional<levin::Group> group;
  if (model.contains("own_group")) {
    group = connect_own_group(model["own_group"]);
  }
  levin::Trainer trainer(config, levin::Registry().add<Baseline>(), group);
  trainer.add_callback(make_mishaps(model["mishaps"]));

  const auto scenario = scenarios.at(model.get<std::string>("scenario"));
  StateDict seen = scenario(trainer);
  seen.set_text("device", trainer.device().str());
  levin::detail::write_safetensors(
      file + "." + std::to_string(trainer.group().rank()),
      {.tensors = seen, .metadata = {}});
  return trainer.stop_signal();
}

}  // namespace
}  // namespace worker

int main(int argc, char** argv) try {
  for (int i = 1; i < argc; ++i) {
    if (const int signal = worker::run_scenario(argv[i]); signal != 0) {
      return 128 + signal;
    }
  }
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) + "\n";
  return 1;
}
