// Padding changes no result: seeded random graphs, and random amounts of it.
#include <levin/loader/plugin_catalog.h>

#include "graphs.h"
#include "layers.h"

using namespace testing;

namespace {

/// A layer and a batch norm, and then a head on each node or on each graph.
class Labeller : public levin::Module {
 public:
  Labeller(LayerCase layer, std::string level)
      : layer_(std::move(layer)), level_(std::move(level)) {
    const int64_t width =
        conv_
            ->forward(torch::ones({1, 3}), torch::zeros({2, 0}, torch::kLong),
                      layer_.attr_from(torch::ones({0, 3})))
            .size(1);
    norm_ = register_module("norm", levin::BatchNorm(width));
    head_ = register_module("head", torch::nn::Linear(width, 3));
  }

  Step training_step(const Batch& batch) override {
    auto x = conv_->forward(batch["x"], batch["edge_index"],
                            layer_.attr_from(batch["edge_attr"]));
    x = norm_(x, batch["nodes_mask"]).tanh();
    if (level_ == "graph") {
      const int64_t size = batch["graphs_mask"].size(0);
      x = levin::global_add_pool(x, batch["batch"], size) +
          levin::global_mean_pool(x, batch["batch"], size) +
          levin::global_max_pool(x, batch["batch"], size);
    }
    const auto logprobs = head_(x).log_softmax(1);
    const auto& mask = batch[level_ + "s_mask"];
    return {.loss = levin::masked_cross_entropy(logprobs, batch[level_ + "_y"],
                                                mask),
            .output = logprobs,
            .weight = mask.sum().item<double>(),
            .mask = mask};
  }

 private:
  LayerCase layer_;
  std::string level_;
  Conv conv_ = register_module("conv", layer_.make(3, 3));
  levin::BatchNorm norm_{nullptr};
  torch::nn::Linear head_{nullptr};
};

/// Every shipped plugin. LEVEL stands for "node" or "graph".
constexpr std::string_view kAllPlugins = R"({
  "trainer": {"precision": "64-true"},
  "optimizer": {"name": "sgd", "options": {"lr": 0.01}},
  "regularizers": [
    {"name": "l1", "options": {"reduction": "mean"}},
    {"name": "l1", "as": "edges", "options": {"field": "edge_attr"}},
    {"name": "l2", "options": {"center": "mean"}},
    {"name": "elastic_net", "options": {"target": "probs"}},
    {"name": "entropy"},
    {"name": "kl_divergence", "options": {"reference_field": "LEVEL_target"}},
    {"name": "consistency", "options": {"pair_field": "LEVEL_target"}},
    {"name": "orthogonality", "weight": 0.01},
    {"name": "gradient_penalty", "weight": 0.01, "options": {"mode": "input", "field": "x"}},
    {"name": "gradient_penalty", "as": "mixed", "weight": 0.01, "options": {
      "mode": "interpolated", "loss_fn": "sum_squares", "per_sample": true,
      "reference_field": "LEVEL_target"}}],
  "losses": [{"name": "adversarial", "options": {
    "adversary": {"name": "mlp", "options": {"in_features": 3, "hidden": [4]}},
    "real_field": "LEVEL_target", "optimizer": {"name": "sgd", "options": {"lr": 0.1}},
    "regularizers": [{"name": "gradient_penalty"}]}},
    {"name": "cross_entropy", "options": {"target_field": "LEVEL_y", "weight": [1, 2, 3]}},
    {"name": "focal", "options": {"target_field": "LEVEL_y"}},
    {"name": "dice", "options": {"target_field": "LEVEL_y"}},
    {"name": "binary_cross_entropy", "weight": 0.1, "options": {"target_field": "LEVEL_target"}},
    {"name": "mse", "options": {"target_field": "LEVEL_target"}},
    {"name": "l1_loss", "options": {"target_field": "LEVEL_target"}},
    {"name": "huber", "options": {"target_field": "LEVEL_target"}},
    {"name": "distillation", "options": {"teacher_field": "LEVEL_target"}}],
  "metrics": [
    {"name": "global_average_loss"},
    {"name": "accuracy", "options": {"target_field": "LEVEL_y"}},
    {"name": "precision", "options": {"target_field": "LEVEL_y"}},
    {"name": "recall", "options": {"target_field": "LEVEL_y"}},
    {"name": "f1", "options": {"target_field": "LEVEL_y"}},
    {"name": "auroc", "options": {"target_field": "LEVEL_y"}},
    {"name": "confusion_matrix", "options": {"target_field": "LEVEL_y"}},
    {"name": "iou", "options": {"target_field": "LEVEL_y"}},
    {"name": "average_precision", "options": {"target_field": "LEVEL_y"}},
    {"name": "calibration_error", "options": {"target_field": "LEVEL_y"}},
    {"name": "r2", "options": {"target_field": "LEVEL_target"}},
    {"name": "perplexity", "options": {"target_field": "LEVEL_y"}},
    {"name": "mean_absolute_error", "options": {"target_field": "LEVEL_target"}},
    {"name": "mean_squared_error", "options": {"target_field": "LEVEL_target"}}]})";

Options all_plugins(const std::string& level) {
  std::string text(kAllPlugins);
  for (size_t place = 0; (place = text.find("LEVEL")) != std::string::npos;) {
    text.replace(place, 5, level);
  }
  return quiet(text);
}

/// A third party's regularizer, which keeps what it is handed.
class Witness final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "witness"; }
  explicit Witness(const Options& /*options*/) {}

  levin::Term compute(const Batch& data, const Tensor& output,
                      const levin::Context& /*context*/) override {
    seen = {{"output", output.detach().cpu()}};
    for (const auto& [name, field] : data.fields()) {
      seen.set(name, field.cpu());
    }
    return {.value = output.sum()};
  }

  static inline Batch seen;
};

Batch seen_by_a_plugin(const Batch& batch, const Tensor& output,
                       const Tensor& mask) {
  Scalar model;
  model.step = [&](const Batch&) {
    return Step{.loss = model.w * 1,
                .output = output.to(device()),
                .mask = mask.to(device())};
  };
  levin::Registry registry;
  registry.add<Witness>();
  levin::Stepper(model, quiet(R"({"regularizers": [{"name": "witness"}]})"),
                 registry)
      .step(batch);
  return std::exchange(Witness::seen, {});
}

}  // namespace

TEST_CASE("padding changes nothing through any layer") {
  const auto layer = GENERATE(from_range(layer_cases()));
  for (uint64_t seed = 0; seed < 12; ++seed) {
    CAPTURE(layer.name, seed);
    const PaddedCase data(seed);
    levin::TrainingStepper stepper(
        [&] {
          return std::make_shared<Labeller>(layer,
                                            seed % 2 == 0 ? "node" : "graph");
        },
        {.reference = {.dtype = torch::kDouble},
         .candidate = {.device = device(),
                       .dtype = torch::kDouble,
                       .tuned = device().is_cpu()},
         .optimizer = "sgd",
         .lr = 0.01,
         .rtol = 1e-9,
         .atol = 1e-9});
    CHECK_NOTHROW(stepper.run(2, data.regular, data.padded));
    CHECK_NOTHROW(stepper.run_inference(data.regular, data.padded));
  }
}

TEST_CASE("padding changes nothing with every shipped plugin on") {
  const std::string level = GENERATE("node", "graph");
  const uint64_t seed = GENERATE(range(0, 25));
  const auto& layer = layer_cases()[seed % layer_cases().size()];
  CAPTURE(level, seed, layer.name);
  const PaddedCase data(seed);

  const auto train_on = [&](const Batch& batch) {
    torch::manual_seed(seed);
    auto model = std::make_shared<Labeller>(layer, level);
    levin::Stepper stepper(*model, all_plugins(level));
    stepper.step(batch);
    stepper.step(batch);
    return std::pair(model, stepper.end_epoch());
  };
  const auto [regular, wanted] = train_on(data.regular);
  const auto [padded, found] = train_on(data.padded);

  CHECK(weight_gap(*regular, *padded) < 1e-9);
  CHECK(wanted.at("train_gradient_penalty") > 0);
  for (const auto& [name, value] : wanted) {
    CAPTURE(name, value, found.at(name));
    CHECK((found.at(name) == near(value, 1e-9) ||
           (std::isnan(value) && std::isnan(found.at(name)))));
  }
}

TEST_CASE("that list has every shipped plugin") {
  int count = 0;
  const levin::Registry registry;
  for (const auto& [key, file] : registry.catalog()->list()) {
    // The later kinds see no rows, and ewc needs a model of a single tensor.
    if (key.first <= levin::PluginKind::kMetric && key.second != "ewc") {
      CHECK_THAT(std::string(kAllPlugins),
                 ContainsSubstring('"' + key.second + '"'));
      ++count;
    }
  }
  CHECK(count > 10);
}

TEST_CASE("a third party's plugin is handed the batch without its padding") {
  const PaddedCase data(GENERATE(range(0, 6)));
  const auto [field, mask] = GENERATE(
      table<std::string, std::string>({{"x", "nodes_mask"},
                                       {"edge_attr", "edges_mask"},
                                       {"graph_target", "graphs_mask"}}));
  // A copy of the mask would no longer be known as the batch's own.
  const Batch padded = placed(data.padded);
  const auto seen = seen_by_a_plugin(padded, padded[field], padded[mask]);

  CHECK(seen["output"].equal(data.regular[field]));
  for (const auto& [name, tensor] : data.regular.fields()) {
    CAPTURE(mask, name);
    CHECK(seen[name].equal(tensor));
  }
}

TEST_CASE("a mask of some real nodes leaves the other levels whole") {
  const auto batch =
      levin::collate(rings({{3, 4}, {2, 3}}),
                     {.num_nodes = 9, .num_edges = 9, .num_graphs = 9});
  const auto chosen = batch["nodes_mask"] & (batch["x"].flatten() > 1);
  const auto seen = seen_by_a_plugin(batch, batch["x"], chosen);
  CHECK(ids(seen["output"]) == Ids{2, 100, 101});
  CHECK(ids(seen["x"]) == Ids{2, 100, 101});
  CHECK(ids(seen["y"]) == Ids{0, 1});
  CHECK(seen["edge_index"].size(1) == 7);
}

TEST_CASE("a mask serves padded sequences too") {
  const Batch batch = {{"tokens", integers("[[5, 6, 7], [8, 0, 0]]")},
                       {"topic", integers("[1, 2]")}};
  const auto seen = seen_by_a_plugin(batch, batch["tokens"].unsqueeze(2) * 2.0,
                                     batch["tokens"] > 0);
  CHECK(ids(seen["output"]) == Ids{10, 12, 14, 16});
  CHECK(ids(seen["tokens"]) == Ids{5, 6, 7, 8});
  CHECK(ids(seen["topic"]) == Ids{1, 2});
}
