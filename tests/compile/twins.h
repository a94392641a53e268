// The same training twice: eagerly, and compiled.
#pragma once

#include "support/testing.h"

namespace testing {

namespace nn = torch::nn;

/// A small network whose step a test can replace. It counts the steps that are
/// called, and so not replayed.
class Probe : public levin::Module {
 public:
  Probe() = default;
  Probe(const Probe&) = delete;
  Probe& operator=(const Probe&) = delete;

  Step training_step(const Batch& batch) override {
    ++calls;
    return step(*this, batch);
  }
  Step validation_step(const Batch& batch) override {
    ++validation_calls;
    return step(*this, batch);
  }

  Tensor forward(const Tensor& x) { return head(body(x).tanh()); }

  Step classify(const Batch& batch) {
    const Tensor logits = forward(batch["x"]);
    return {.loss = nn::functional::cross_entropy(logits, batch["y"]),
            .output = logits};
  }

  Step scaled(const Batch& batch, const Tensor& factor) {
    return {.loss = classify(batch).loss * factor};
  }
  Step scaled(const Batch& batch, double factor) {
    return {.loss = classify(batch).loss * factor};
  }

  nn::Linear body = register_module("body", nn::Linear(4, 8));
  nn::Linear head = register_module("head", nn::Linear(8, 3));
  nn::Dropout dropout = register_module("dropout", nn::Dropout(0.5));
  Tensor kept = torch::ones({}, device());
  double number = 1;

  std::function<Step(Probe&, const Batch&)> step = &Probe::classify;
  int calls = 0;
  int validation_calls = 0;
};

/// The batch for a step. It leaves the global generator alone.
inline Batch batch_for(int step, int64_t rows = 6) {
  const auto generator = at::make_generator<at::CPUGeneratorImpl>(step + 1);
  return {{"x", torch::randn({rows, 4}, generator)},
          {"y", torch::randint(3, {rows}, generator, torch::kLong)}};
}

template <typename Model = Probe>
struct Session {
  Session(const Options& config, const std::function<void(Model&)>& set_up) {
    torch::manual_seed(0);
    model = std::make_unique<Model>();
    set_up(*model);
    stepper = std::make_unique<levin::Stepper>(*model, config);
  }

  void step(const Batch& batch) {
    losses.push_back(stepper->step(batch).total());
    ++steps;
  }
  void train(int count) {
    for (int i = 0; i < count; ++i) {
      step(batch_for(steps));
    }
  }

  std::unique_ptr<Model> model;
  std::unique_ptr<levin::Stepper> stepper;
  std::vector<Tensor> losses;
  int steps = 0;
};

template <typename Model = Probe>
struct Trial {
  std::string config = "{}";
  std::string mode = "strict";
  std::function<void(Model&)> set_up = [](Model&) {};
  std::function<void(Session<Model>&)> program = [](Session<Model>& session) {
    session.train(30);
  };
};

struct Verdict {
  int steps;
  int calls;  // of training_step, in the compiled run
  std::string notices;
};

inline void check_same_bits(const levin::NamedTensors& eager,
                            const levin::NamedTensors& compiled) {
  for (const auto& tensor : eager) {
    CAPTURE(tensor.key());
    CHECK(gap(tensor.value(), compiled[tensor.key()]) == 0);
    if (tensor->is_leaf()) {
      const Tensor& gradient = compiled[tensor.key()].grad();
      REQUIRE(tensor->grad().defined() == gradient.defined());
      CHECK((!gradient.defined() || gap(tensor->grad(), gradient) == 0));
    }
  }
}

/// Checks that both ways end with the same bits in every loss, logged value,
/// weight, buffer and gradient.
template <typename Model>
Verdict check_twins(const Trial<Model>& trial) {
  const Options config = quiet(R"({"trainer": {"deterministic": true}})")
                             .merged(json(trial.config));
  Session<Model> eager(config, trial.set_up);
  trial.program(eager);
  const levin::Results expected = eager.stepper->end_epoch();

  const CapturedErrors errors;
  Session<Model> compiled(config.with("trainer.compile", trial.mode),
                          trial.set_up);
  trial.program(compiled);
  const levin::Results results = compiled.stepper->end_epoch();

  REQUIRE(compiled.losses.size() == eager.losses.size());
  for (size_t step = 0; step < eager.losses.size(); ++step) {
    CAPTURE(step);
    REQUIRE(eager.losses[step].defined() == compiled.losses[step].defined());
    if (eager.losses[step].defined()) {
      REQUIRE(gap(eager.losses[step], compiled.losses[step]) == 0);
    }
  }
  for (const auto& [name, value] : expected) {
    CAPTURE(name);
    CHECK(results.at(name) == value);
  }
  check_same_bits(eager.stepper->run().weights(),
                  compiled.stepper->run().weights());
  return {.steps = compiled.steps,
          .calls = compiled.model->calls,
          .notices = errors.text()};
}

/// The same, for a trial in which most steps must be replayed.
template <typename Model = Probe>
void check_compiles(const Trial<Model>& trial) {
  const Verdict verdict = check_twins(trial);
  CHECK(verdict.calls <= verdict.steps / 2);
  CHECK_THAT(verdict.notices, Catch::Matchers::Equals(""));
}

/// A trial whose only change is the step.
inline Trial<> with_step(
    const std::function<Step(Probe&, const Batch&)>& step) {
  return {.set_up = [step](Probe& model) { model.step = step; }};
}

}  // namespace testing
