// The same fits as in tests/reference/lightning_fit.py.
#include "support/training.h"

using namespace testing;

namespace {

// NOLINTBEGIN(bugprone-macro-parentheses)
#define RECORD(hook, ...)                               \
  void hook(Run& __VA_OPT__(, ) __VA_ARGS__) override { \
    record(#hook);                                      \
  }
#define RECORD_LOOP(loop)                                  \
  RECORD(on_##loop##_start)                                \
  RECORD(on_##loop##_epoch_start)                          \
  RECORD(on_##loop##_batch_start, const Batch&)            \
  RECORD(on_##loop##_batch_end, const Step&, const Batch&) \
  RECORD(on_##loop##_epoch_end)                            \
  RECORD(on_##loop##_end)
// NOLINTEND(bugprone-macro-parentheses)

template <typename Base>
class Recording : public Base {
 public:
  explicit Recording(std::string& calls) : calls_(calls) {}

  RECORD(setup)
  RECORD(teardown)
  RECORD(on_fit_start)
  RECORD(on_fit_end)
  RECORD(on_before_zero_grad, levin::Optimizer&)
  RECORD(on_before_backward, const Tensor&)
  RECORD(on_after_backward)
  RECORD(on_before_optimizer_step, levin::Optimizer&)
  RECORD_LOOP(train)
  RECORD_LOOP(validation)
  RECORD_LOOP(test)

 protected:
  void record(const std::string& hook) {
    calls_ += calls_.empty() ? "" : ",";
    calls_ += (std::same_as<Base, levin::Callback> ? "C " : "M ") + hook;
  }

 private:
  std::string& calls_;
};

class RecordingCallback : public Recording<levin::Callback> {
 public:
  using Recording::Recording;
  RECORD(on_sanity_check_start)
  RECORD(on_sanity_check_end)
};

class Twin : public Recording<levin::Module> {
 public:
  using Recording::Recording;

  Step training_step(const Batch& batch) override {
    rates.push_back(optimizers()[0].lr());
    const Step step = judge("training_step", batch);
    log("size", step.output.abs().mean(), {.on_step = true, .on_epoch = true});
    log("peak", step.output.max(),
        {.on_step = false, .on_epoch = true, .reduce = levin::Reduction::kMax});
    return step;
  }
  Step validation_step(const Batch& batch) override {
    return judge("validation_step", batch);
  }
  Step test_step(const Batch& batch) override {
    return judge("test_step", batch);
  }

  std::vector<double> rates;

 private:
  Step judge(const std::string& name, const Batch& batch) {
    record(name);
    const auto output = net_->forward(batch["x"]);
    return {.loss = torch::mse_loss(output, batch["y"]), .output = output};
  }

  torch::nn::Sequential net_ = register_module(
      "net", torch::nn::Sequential(torch::nn::Linear(3, 4), torch::nn::Tanh(),
                                   torch::nn::Linear(4, 2)));
};

void check_rows(const std::vector<Row>& rows, const Options& lightnings) {
  REQUIRE(rows.size() == lightnings.items().size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Options theirs = lightnings.items()[i];
    for (const auto& name : theirs.keys()) {
      CAPTURE(i, name);
      REQUIRE(rows[i].contains(name));
      // Lightning keeps logged values in float32.
      CHECK(rows[i].at(name) == near(theirs.get<double>(name), 1e-6));
    }
  }
}

}  // namespace

TEST_CASE("a fit has Lightning's hooks, rates, rows, length and weights") {
  const Options reference = expected("lightning");
  const Options fit = GENERATE_REF(from_range(reference["cases"].items()));
  INFO(fit["config"].to_json());

  const auto samples = [&](int64_t from, int64_t to) {
    return levin::TensorLoader(
        {{"x", reference.get<Tensor>("x").slice(0, from, to)},
         {"y", reference.get<Tensor>("y").slice(0, from, to)}},
        {.batch_size = 4});
  };
  const TempDir root;
  const CapturedErrors notices;
  Trainer trainer(writing_to(root.path(), R"({
      "trainer": {"max_epochs": -1, "num_sanity_val_steps": 2, "precision": "64-true"},
      "optimizer": {"name": "adam", "options": {"lr": 0.05}}})")
                      .merged(fit["config"]));

  std::string calls;
  Twin model(calls);
  set_weights(model, reference["start"]);
  trainer.add_callback(std::make_shared<RecordingCallback>(calls));
  trainer.fit(model, samples(0, 16), samples(16, 28));
  trainer.test(model, samples(16, 28));

  CHECK(calls == fit.get<std::string>("hooks"));
  CHECK(gap(torch::tensor(model.rates, torch::kDouble),
            fit.get<Tensor>("rates")) < 1e-15);
  CHECK(weight_gap(model, fit["weights"]) < 1e-12);
  CHECK(logged(*trainer.log_dir(), "train_loss").size() ==
        fit.get<size_t>("epochs"));
  check_rows(logged_rows(*trainer.log_dir()), fit["rows"]);
}
