// Batches that differ in their padding share a plan, and lose nothing by it.
#include "compile/twins.h"
#include "graph/layers.h"

using namespace testing;

namespace {

/// Rows whose label is 0 are padding.
Step without_class_zero(Probe& model, const Batch& batch) {
  const Tensor mask = batch["y"] != 0;
  const Tensor logits = model.forward(batch["x"]);
  return {.loss = levin::masked_cross_entropy(logits, batch["y"], mask),
          .output = logits,
          .mask = mask};
}

/// Three graphs with other numbers of nodes and edges on each step.
Batch padded_graphs(int step) {
  const auto generator = at::make_generator<at::CPUGeneratorImpl>(step + 1);
  std::vector<levin::Graph> graphs(3);
  for (int64_t i = 0; auto& graph : graphs) {
    const int64_t nodes = 1 + ((step + i++) % 7);
    const int64_t edges = step % 5;
    graph = {.nodes = {{"x", torch::randn({nodes, 3}, generator)}},
             .edges = {{"edge_index", torch::randint(nodes, {2, edges},
                                                     generator, torch::kLong)},
                       {"edge_attr", torch::rand({edges, 3}, generator)}},
             .graph = {{"y", torch::randint(3, {}, generator, torch::kLong)}}};
  }
  return levin::collate(graphs,
                        {.num_nodes = 24, .num_edges = 16, .num_graphs = 4});
}

class GraphClassifier : public levin::Module {
 public:
  void build(const LayerCase& layer, bool has_norm) {
    layer_ = layer;
    conv_ = register_module("conv", layer.make(3, 3));
    const int64_t width =
        conv_
            ->forward(torch::ones({1, 3}), torch::zeros({2, 0}, torch::kLong),
                      layer.attr_from(torch::ones({0, 3})))
            .size(1);
    head_ = register_module("head", nn::Linear(width, 3));
    if (has_norm) {
      norm_ = register_module("norm", levin::BatchNorm(width));
    }
  }

  Step training_step(const Batch& batch) override {
    ++calls;
    auto x = conv_->forward(batch["x"], batch["edge_index"],
                            layer_.attr_from(batch["edge_attr"]));
    if (norm_) {
      x = norm_(x, batch["nodes_mask"]);
    }
    const Tensor& mask = batch["graphs_mask"];
    const Tensor logits =
        head_(levin::global_mean_pool(x, batch["batch"], mask.size(0)) +
              levin::global_max_pool(x, batch["batch"], mask.size(0)));
    const double factor =
        uses_extent ? static_cast<double>(batch.extent("x")->real) : 1;
    return {
        .loss = factor * levin::masked_cross_entropy(logits, batch["y"], mask),
        .output = logits,
        .mask = mask};
  }

  void on_train_batch_end(levin::Run& run, const Step&,
                          const Batch& batch) override {
    run.log("nodes", static_cast<double>(batch.extent("x")->real),
            {.on_epoch = true});
  }

  int calls = 0;
  bool uses_extent = false;

 private:
  LayerCase layer_;
  Conv conv_;
  levin::BatchNorm norm_{nullptr};
  nn::Linear head_{nullptr};
};

void train_on_graphs(Session<GraphClassifier>& session) {
  while (session.steps < 24) {
    session.step(padded_graphs(session.steps));
  }
}

std::shared_ptr<GraphClassifier> with_batch_norm() {
  auto model = std::make_shared<GraphClassifier>();
  model->build(layer_cases().front(), /*has_norm=*/true);
  return model;
}

}  // namespace

TEST_CASE("a step with a mask is replayed, for each count of real rows") {
  Trial<> trial = with_step(without_class_zero);
  trial.config =
      GENERATE(R"({"metrics": [{"name": "accuracy"}]})",
               R"({"regularizers": [{"name": "entropy"}, {"name": "l2"}]})");
  trial.program = [](Session<>& session) {
    while (session.steps < 150) {
      session.step(batch_for(session.steps, 3));  // some keep no row at all
    }
  };
  check_compiles(trial);
}

TEST_CASE("a mask that does not follow from the batch makes the step eager") {
  const bool is_random = GENERATE(false, true);
  Trial<> trial = with_step([is_random](Probe& model, const Batch& batch) {
    Step step = model.classify(batch);
    step.mask = (is_random ? torch::randn_like(step.output) : step.output)
                    .select(1, 0) > 0;
    return step;
  });
  trial.mode = "true";
  CHECK_THAT(check_twins(trial).notices,
             ContainsSubstring(
                 "Step::mask keeps, which does not follow from the batch"));
}

TEST_CASE("every graph layer compiles on fixed-size batches") {
  const auto layer = GENERATE(from_range(layer_cases()));
  if (layer.is_pair()) {
    return;
  }
  CAPTURE(layer.name);
  check_compiles<GraphClassifier>(
      {.config = R"({"metrics": [{"name": "accuracy"}]})",
       .set_up =
           [&](GraphClassifier& model) {
             model.build(layer, /*has_norm=*/false);
           },
       .program = train_on_graphs});
}

TEST_CASE("a step that asks for an extent gets each batch's own") {
  const Verdict verdict = check_twins<GraphClassifier>(
      {.set_up =
           [](GraphClassifier& model) {
             model.build(layer_cases().front(), /*has_norm=*/false);
             model.uses_extent = true;
           },
       .program = train_on_graphs});
  CHECK(verdict.calls == verdict.steps);
}

TEST_CASE("a replayed batch norm follows each batch's mask") {
  levin::TrainingStepper stepper(
      with_batch_norm,
      {.reference = {.device = device(), .dtype = torch::kDouble},
       .candidate = {.device = device(),
                     .dtype = torch::kDouble,
                     .tuned = true,
                     .compiled = true},
       .optimizer = "sgd"});
  for (int step = 0; step < 20; ++step) {
    CHECK_NOTHROW(stepper.run(1, padded_graphs(step)));
  }
  CHECK(dynamic_cast<GraphClassifier&>(stepper.candidate()).calls < 8);
}

TEST_CASE("an edge to nowhere is an error on a replayed step too") {
  const auto model = with_batch_norm();
  levin::Stepper stepper(
      *model, on_cpu(quiet(R"({"trainer": {"compile": "strict"}})")));
  for (int step = 0; step < 10; ++step) {
    stepper.step(padded_graphs(step));
  }
  const int calls = model->calls;
  const Batch batch = padded_graphs(1);
  batch["edge_index"][1][2] = 24;
  CHECK_THROWS_WITH(stepper.step(batch),
                    ContainsSubstring("edge 2 ends at node 24"));
  CHECK(model->calls == calls);
}
