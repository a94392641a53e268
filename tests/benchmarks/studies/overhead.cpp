// What the Trainer and a loaded plugin cost. The model is next to nothing, so
// that microseconds stand out.
#include <levin/runtime/tuning.h>

#include "studies.h"

namespace bench {
namespace {

constexpr int64_t kStepsInTurn = 8000;
constexpr int64_t kRowsInBatch = 32;
constexpr int kOverheadRounds = 31;

double extra_microseconds(double seconds, double bare_seconds) {
  return 1e6 * (seconds - bare_seconds) / kStepsInTurn;
}

/// The code of examples/custom_regularizer/confidence.cpp.
levin::Term confidence(const torch::Tensor& output) {
  auto top = output.amax(-1).exp();
  return {.value = top.sub(0.9).relu().mean(),
          .metrics = {{"top", top.mean()}}};
}

class Small : public Classifier {
 public:
  explicit Small(bool adds_term = false)
      : Classifier(torch::nn::Sequential(torch::nn::Linear(4, 10))),
        adds_term_(adds_term) {}

  levin::Step training_step(const levin::Batch& batch) override {
    auto step = Classifier::training_step(batch);
    if (adds_term_) {
      const auto term = confidence(step.output);
      log("confidence", term.value);
      log("top", term.metrics.front().value);
      step.loss = step.loss.add(term.value, 0.01);
    }
    return step;
  }

 private:
  bool adds_term_;
};

/// The same loader, kernels and optimizer, and nothing else.
void fit_barely(const levin::Loader& loader) {
  levin::detail::Tuning tuning(
      levin::detail::TuningOptions::for_this_machine());
  const levin::detail::Tuning::Scope scope(tuning);
  Small model;
  levin::Optimizer optimizer(levin::Options::parse(R"({"name": "adam"})"),
                             model.named_parameters());
  for (auto next = loader.open({}); auto batch = next();) {
    optimizer.zero_grad();
    model.training_step(*batch).loss.backward();
    optimizer.step();
  }
}

void fit_with_trainer(const levin::Loader& loader, std::string_view more,
                      bool adds_term = false) {
  levin::Trainer trainer(logged_epoch().merged(levin::Options::parse(more)),
                         levin::Registry().add_path(CONFIDENCE_PLUGIN));
  Small model(adds_term);
  trainer.fit(model, loader);
}

double extra_for_direct_call() {
  const auto context = levin::Registry().add_path(CONFIDENCE_PLUGIN).context();
  const auto plugin = context.create<levin::Regularizer>("confidence");
  const auto output = torch::randn({kRowsInBatch, 10});
  const levin::Batch batch;
  const auto repeated = [](auto call) {
    return [call] {
      for (int64_t i = 0; i < kStepsInTurn; ++i) {
        call();
      }
    };
  };
  return in_turns(kOverheadRounds,
                  repeated([&] { plugin->compute(batch, output, context); }),
                  repeated([&] { confidence(output); }), extra_microseconds);
}

}  // namespace

void study_overhead() {
  const levin::TensorLoader loader(
      random_samples({kStepsInTurn * kRowsInBatch, 4}),
      {.batch_size = kRowsInBatch, .shuffle = true});
  const auto show = [](std::string_view what, double microseconds) {
    fmt::print("  {:62}{:6.2f}\n", what, microseconds);
  };

  fmt::print(
      "overhead, with the set-up of a {}-step fit included, in us a step\n",
      kStepsInTurn);
  for (const std::string_view metric : {"global_average_loss", "accuracy"}) {
    const auto config =
        fmt::format(R"({{"metrics": [{{"name": "{}"}}]}})", metric);
    show(fmt::format("Trainer with logs and {} over a bare loop", metric),
         in_turns(
             kOverheadRounds, [&] { fit_with_trainer(loader, config); },
             [&] { fit_barely(loader); }, extra_microseconds));
  }

  constexpr auto kTerm =
      R"({"regularizers": [{"name": "confidence", "weight": 0.01}]})";
  show("a loaded plugin's call over the same code inline",
       extra_for_direct_call());
  show("a term in the config over the same code in training_step",
       in_turns(
           kOverheadRounds, [&] { fit_with_trainer(loader, kTerm); },
           [&] { fit_with_trainer(loader, "{}", /*adds_term=*/true); },
           extra_microseconds));
  fmt::print("\n");
}

}  // namespace bench
