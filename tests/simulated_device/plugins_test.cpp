// What the shipped plugins and callbacks cost a device in a step.
#include "support/plugins.h"

#include "simulated_device/counts.h"

using namespace testing;
using simulated::counts_of;

namespace {

void check_never_waits(const std::function<void()>& step) {
  step();  // it may make its state
  const simulated::Counts counts = counts_of(step);
  std::string calls;
  for (const auto& [name, count] : counts.by_operator) {
    calls += c10::str(name, ": ", count, "\n");
  }
  INFO(calls);
  CHECK(counts.calls > 0);
  CHECK(counts.read_backs == 0);
  CHECK(counts.blocking_uploads == 0);
}

Tensor logprobs() {
  return placed("[[0.2, 0.8], [0.6, 0.4], [0.3, 0.7]]").log();
}

/// The calls that `config` adds to the third step of a model with that many
/// parameters and buffers of each type.
int64_t calls_added_by(std::string_view config, int tensors) {
  const auto calls = [&](const Options& options) {
    Scalar model;
    for (int i = 0; i < tensors; ++i) {
      for (const auto type : {torch::kFloat, torch::kBFloat16}) {
        model.register_parameter(c10::str("weight", type, i),
                                 torch::ones({2, 3}, type));
        model.register_buffer(c10::str("buffer", type, i),
                              torch::ones({2, 3}, type));
      }
    }
    levin::Stepper stepper(model, options);
    const auto step = [&] { stepper.step({{"x", numbers("[1]")}}); };
    step();
    step();
    return counts_of(step).calls;
  };
  return calls(quiet(config)) - calls(quiet());
}

}  // namespace

TEST_CASE("no metric waits for the device in a step") {
  const auto [name, options] = GENERATE(table<std::string, std::string>(
      {{"accuracy", "{}"},
       {"accuracy", R"({"top_k": 2, "ignore_index": 0, "input": "probs"})"},
       {"auroc", R"({"ignore_index": 0})"},
       {"confusion_matrix", R"({"normalize": "true"})"},
       {"f1", R"({"ignore_index": 0})"},
       {"global_average_loss", R"({"dist_sync_on_step": true})"},
       {"mean_absolute_error", R"({"target_field": "r"})"},
       {"mean_squared_error", R"({"target_field": "r"})"},
       {"perplexity", R"({"ignore_index": 0})"},
       {"precision", R"({"average": "micro"})"},
       {"recall", R"({"average": "weighted"})"}}));
  CAPTURE(name, options);
  const auto metric = Registry().create<levin::Metric>(name, json(options));
  const Batch data = {{"y", placed("[1, 0, 1]")}, {"r", logprobs()}};
  const Step step{.loss = placed("2"), .output = logprobs(), .weight = 3};

  levin::Group alone;
  check_never_waits([&] {
    metric->update(data, step);
    metric->forward(data, step, alone);
    metric->reset();
  });
}

TEST_CASE("a bad label is reported once at the end, and is not counted") {
  const std::string name =
      GENERATE("accuracy", "auroc", "f1", "precision", "recall");
  const auto* labels = GENERATE("[1, 0, 2]", "[1, 0, -1]", "[1, 0, 0.5]");
  CAPTURE(name, labels);
  const auto metric = Registry().create<levin::Metric>(name);
  metric->update({{"y", placed(labels)}}, {.output = logprobs()});
  metric->update({{"y", placed("[1, 0, 1]")}}, {.output = logprobs()});

  levin::Group alone;
  CHECK_THROWS_WITH(metric->compute(alone),
                    ContainsSubstring(R"("y" held a label)"));
  CHECK(number(metric->compute(alone)) == 1);
}

TEST_CASE("a checkpoint does not hide a bad label") {
  const auto metric = Registry().create<levin::Metric>(
      GENERATE("auroc", "confusion_matrix", "perplexity"));
  metric->update({{"y", placed("[1, 0, 2]")}}, {.output = logprobs()});
  levin::StateDict state;
  CHECK_THROWS_WITH(metric->save(state), ContainsSubstring("held a label"));
}

TEST_CASE("no regularizer waits for the device, forward or backward") {
  const auto [name, options] = GENERATE(table<std::string, std::string>(
      {{"consistency", R"({"pair_field": "r", "metric": "cosine"})"},
       {"consistency", R"({"pair_field": "r", "metric": "kl"})"},
       {"elastic_net", "{}"},
       {"entropy", R"({"temperature": 2, "normalize": true})"},
       {"gradient_penalty", R"({"loss_fn": "sum_squares", "per_sample": true,
                               "mode": "interpolated", "reference_field": "r"})"},
       {"kl_divergence", R"({"reference_field": "r", "symmetric": true})"},
       {"kl_divergence",
        R"({"reference_logprobs": [[0, -9], [0, -9], [0, -9]]})"},
       {"l1", "{}"},
       {"l2", R"({"center": "mean", "clip": 1})"},
       {"orthogonality", R"({"mode": "spectral"})"}}));
  CAPTURE(name, options);
  const Context context = float64_context();
  const auto plugin = context.create<levin::Regularizer>(name, json(options));
  const Batch data = {{"r", logprobs()}};
  const Tensor output = logprobs().requires_grad_();

  check_never_waits(
      [&] { plugin->compute(data, output, context).value.backward(); });
}

TEST_CASE("an adversary adds no wait to a step") {
  const auto waits = [](std::string_view more) {
    Scalar model;
    levin::Stepper stepper(
        model,
        quiet(R"({"trainer": {"precision": "64-true", "check_finite": false}})")
            .merged(json(more)));
    const auto step = [&] { stepper.step({{"x", numbers("[[1], [2]]")}}); };
    step();
    const auto counts = counts_of(step);
    return counts.read_backs + counts.blocking_uploads;
  };
  CHECK(waits(R"({"losses": [{"name": "adversarial", "options": {
      "adversary": {"name": "mlp", "options": {"in_features": 1}},
      "feature_matching": 1, "adversary_steps": 2,
      "regularizers": [{"name": "gradient_penalty"}, {"name": "l2"}]}}]})") ==
        0);
}

TEST_CASE("the calls of ema do not grow with the number of tensors") {
  constexpr auto kEma = R"({"callbacks": [{"name": "ema"}]})";
  const int64_t calls = calls_added_by(kEma, 2);
  CHECK(calls > 0);
  CHECK(calls_added_by(kEma, 50) == calls);
}

TEST_CASE("a batch of any size and layout is uploaded without a wait") {
  const Tensor x =
      GENERATE(torch::ones({4}), torch::ones({1 << 20}),
               torch::ones({1}).expand({4}), torch::ones({4, 2}).select(1, 0));
  Scalar model;
  levin::Stepper stepper(model,
                         quiet(R"({"trainer": {"check_finite": false}})"));
  check_never_waits([&] { stepper.step({{"x", x}}); });
}
