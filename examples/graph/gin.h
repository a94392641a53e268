// A graph isomorphism network that classifies whole graphs.
#pragma once

#include <levin/graph.h>

class Gin : public levin::Module {
 public:
  Gin(const levin::Options& options, int64_t features, int64_t classes) {
    namespace nn = torch::nn;
    const int64_t width = options.get("width", 32, levin::Range::at_least(1));
    const int layers = options.get("layers", 3, levin::Range::at_least(1));

    for (int i = 0; i < layers; ++i) {
      const nn::Sequential mlp(
          nn::Linear(i == 0 ? features : width, width),
          levin::MaskedBatchNorm1d(width, {.allow_single_element = true}),
          nn::ReLU(), nn::Linear(width, width));
      convs_.emplace_back(
          register_module("conv" + std::to_string(i), levin::GINConv(mlp)));
    }
    head_ = register_module("head", nn::Linear(width, classes));
  }

  levin::Step training_step(const levin::Batch& batch) override {
    return validation_step(batch);
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    const levin::BatchNormMask real_nodes(batch["nodes_mask"]);
    auto x = batch["x"];
    for (auto& conv : convs_) {
      x = conv(x, batch["edge_index"]).relu();
    }

    const auto& mask = batch["graphs_mask"];
    const auto logits =
        head_(levin::global_add_pool(x, batch["batch"], mask.size(0)));
    return {.loss = levin::masked_cross_entropy(logits, batch["y"], mask),
            .output = logits,
            .mask = mask};
  }

 private:
  std::vector<levin::GINConv> convs_;
  torch::nn::Linear head_{nullptr};
};

/// Batches of up to `batch_size` graphs, all in one shape: that of the largest
/// regular batch in an epoch.
inline std::unique_ptr<levin::Loader> packed(const levin::GraphDataset& graphs,
                                             int64_t batch_size, bool shuffle) {
  const levin::GraphLoader regular(graphs,
                                   {.batch_size = batch_size, .shuffle = true});
  const levin::FixedSizeLoaderOptions options{
      .shuffle = shuffle,
      .fixed_size_options =
          levin::FixedSizeOptions::from_loader(regular, *regular.size()),
      .fixed_size_strategy = levin::FixedSizeStrategy::kStreamPack};
  return std::make_unique<levin::FixedSizeLoader>(graphs, options);
}
