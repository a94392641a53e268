#include <levin/plugins/global_average_loss.h>

#include "scenarios.h"

namespace worker {

/// Rank r takes the losses r, r + size, and so on.
StateDict average_losses(Trainer& trainer) {
  const levin::Group& group = trainer.group();
  const Options options = trainer.config()["model"];
  const auto losses = options.get<Tensor>("losses").to(torch::kFloat);
  const auto counts = options.get<std::vector<int64_t>>("counts");

  const auto context = levin::Registry().context({.group = group});
  const auto make = [&] {
    return context.create<levin::GlobalAverageLoss>("global_average_loss",
                                                    options["options"]);
  };

  StateDict seen;
  auto metric = make();
  for (int64_t i = group.rank(); i < losses.size(0); i += group.size()) {
    StateDict saved;
    metric->save(saved);
    metric = make();
    metric->load(saved);

    seen.set("forward/" + std::to_string(i),
             metric->forward(losses[i], counts.at(i)));
    seen.set("compute", metric->compute());
  }
  seen.set("again", metric->compute());
  return seen;
}

}  // namespace worker
