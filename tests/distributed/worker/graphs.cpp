// Graphs of which only some have a label, padded or not.
#include <levin/graph.h>

#include "scenarios.h"

namespace worker {
namespace {

class PartlyLabelled : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    return validation_step(batch);
  }

  Step validation_step(const Batch& batch) override {
    const auto mask = batch["graphs_mask"] & batch["y"].ge(0);
    const auto nodes =
        norm_(conv_(batch["x"], batch["edge_index"]), batch["nodes_mask"])
            .tanh();
    const auto logits =
        levin::global_add_pool(nodes, batch["batch"], mask.size(0));
    return {.loss = levin::masked_cross_entropy(logits, batch["y"], mask),
            .output = logits,
            .mask = mask};
  }

 private:
  levin::SAGEConv conv_{register_module("conv", levin::SAGEConv(3, 2))};
  levin::BatchNorm norm_{register_module("norm", levin::BatchNorm(2))};
};

/// Every third has no label.
levin::GraphDataset thirteen_graphs() {
  std::vector<levin::Graph> graphs;
  for (int64_t i = 0; i < 13; ++i) {
    const int64_t nodes = 2 + (i % 4);
    graphs.push_back(
        {.nodes = {{"x", torch::randn({nodes, 3})}},
         .edges = {{"edge_index", torch::randint(nodes, {2, 5})}},
         .graph = {{"y", torch::scalar_tensor((i % 3) - 1, torch::kLong)}}});
  }
  return graphs;
}

StateDict fit_graphs(Trainer& trainer, const levin::Loader& loader) {
  PartlyLabelled model;
  StateDict seen;
  note_results(trainer.fit(model, loader, loader), seen);
  note_weights(model, seen);
  return seen;
}

}  // namespace

StateDict classify_graphs(Trainer& trainer) {
  const auto graphs = thirteen_graphs();
  if (trainer.config()["model"].get("is_padded", false)) {
    return fit_graphs(trainer,
                      levin::FixedSizeLoader(graphs, {.batch_size = 5}));
  }
  return fit_graphs(trainer, levin::GraphLoader(graphs, {.batch_size = 4}));
}

}  // namespace worker
