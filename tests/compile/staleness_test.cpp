// Whatever a replay could miss, the user gets the eager result or is told.
#include "compile/twins.h"

using namespace testing;

namespace {

using StepFunction = std::function<Step(Probe&, const Batch&)>;
using Change = std::function<void(Session<>&)>;

/// Trains, makes a change between two steps, and trains on.
Trial<> changing(const StepFunction& step, const Change& change) {
  Trial<> trial = with_step(step);
  trial.program = [change](Session<>& session) {
    session.train(25);
    change(session);
    session.train(25);
  };
  return trial;
}

Step scaled_by_number(Probe& model, const Batch& batch) {
  return model.scaled(batch, model.number);
}

Step scaled_by_tensor(Probe& model, const Batch& batch) {
  return model.scaled(batch, model.kept);
}

class WithHooks : public Probe {
 public:
  void on_before_zero_grad(levin::Run&, levin::Optimizer&) override {
    ++hook_calls;
  }
  void on_term_start(levin::Run& run, std::string_view,
                     double weight) override {
    run.log("weight", weight, {.on_epoch = true});
  }
  void on_before_backward(levin::Run&, const Tensor& loss) override {
    seen.push_back(loss.detach());
  }
  void on_after_backward(levin::Run& run) override {
    if (run.global_step() % 3 == 0) {
      head->bias.mutable_grad() = head->bias.grad() * 100;
    }
    if (run.global_step() % 5 == 0) {
      body->bias.mutable_grad().reset();
    }
    seen.push_back(head->weight.grad());
  }
  void on_before_optimizer_step(levin::Run&, levin::Optimizer&) override {
    body->weight.grad().neg_();
  }
  void on_train_batch_end(levin::Run&, const Step& step,
                          const Batch& batch) override {
    seen.push_back(step.output.detach());
    seen.push_back(batch["x"]);
  }

  std::vector<Tensor> seen;
  int hook_calls = 0;
};

}  // namespace

TEST_CASE("a step that cannot be replayed runs eagerly, after one notice") {
  const auto [cause, step] = GENERATE(table<std::string, StepFunction>({
      {"item()",
       [](Probe& model, const Batch& batch) {
         return model.scaled(batch, batch["x"].sum().item<double>());
       }},
      {"item()",
       [](Probe& model, const Batch& batch) {
         const bool is_high = [&] {
           const c10::InferenceMode inference;
           return (batch["x"].sum() > 3).is_nonzero();
         }();
         return model.scaled(batch, is_high ? 2 : 1);
       }},
      {"aten::nonzero",
       [](Probe& model, const Batch& batch) {
         return model.scaled(batch, batch["y"].nonzero().sum());
       }},
      {"boolean index",
       [](Probe& model, const Batch& batch) {
         return model.scaled(batch, batch["x"].index({batch["x"] > 0}).sum());
       }},
      {"data_ptr()",
       [](Probe& model, const Batch& batch) {
         const Tensor copy = batch["x"].cpu().clone();
         copy.accessor<float, 2>()[0][0] = 3;
         return model.scaled(batch, copy.sum());
       }},
      {"from_blob()",
       [](Probe& model, const Batch& batch) {
         std::array<float, 2> values = {1, static_cast<float>(model.calls)};
         return model.scaled(batch, torch::from_blob(values.data(), {2}).sum());
       }},
      {"aten::mul.Scalar was",
       [](Probe& model, const Batch& batch) {
         return model.scaled(batch, model.number *= 0.9);
       }},
      {"log \"count\"",
       [](Probe& model, const Batch& batch) {
         model.log("count", model.calls, {.on_epoch = true});
         return model.classify(batch);
       }},
      {"Step::weight",
       [](Probe& model, const Batch& batch) {
         return Step{.loss = model.classify(batch).loss, .weight = model.calls};
       }},
      {"the global step",
       [](Probe& model, const Batch& batch) {
         return model.scaled(batch, model.run().global_step() < 20 ? 1 : 2);
       }},
      {"the batch index",
       [](Probe& model, const Batch& batch) {
         return model.run().batch_index() == 20 ? Step() : model.classify(batch);
       }},
      {"keeps one of its tensors",
       [](Probe& model, const Batch& batch) {
         Step step = model.classify(batch);
         model.kept = step.loss.detach();
         return step;
       }},
      {"a field of the batch in place",
       [](Probe& model, const Batch& batch) {
         batch["x"].mul_(2);
         return model.classify(batch);
       }},
      {"random generator",
       [](Probe& model, const Batch& batch) {
         torch::manual_seed(3);
         return model.scaled(batch, torch::rand({}));
       }},
  }));
  CAPTURE(cause);
  Trial<> trial = with_step(step);
  trial.mode = "true";
  const Verdict verdict = check_twins(trial);
  CHECK(verdict.calls == verdict.steps);
  CHECK(std::ranges::count(verdict.notices, '\n') == 1);
  CHECK_THAT(verdict.notices, ContainsSubstring("training_step runs eagerly") &&
                                  ContainsSubstring(cause));

  Session<> strict(quiet(R"({"trainer": {"compile": "strict"}})"),
                   trial.set_up);
  CHECK_THROWS_WITH(strict.train(10), ContainsSubstring("\"strict\"") &&
                                          ContainsSubstring(cause));
}

TEST_CASE("a change between two steps is followed") {
  const auto [name, trial] = GENERATE(table<std::string, Trial<>>({
      {"a number, at an epoch's end", changing(scaled_by_number,
                                               [](Session<>& session) {
                                                 session.stepper->end_epoch();
                                                 session.model->number = 3;
                                               })},
      {"a number, with recompile()",
       changing(scaled_by_number,
                [](Session<>& session) {
                  session.model->number = 3;
                  session.stepper->run().recompile();
                })},
      {"the epoch",
       changing(
           [](Probe& model, const Batch& batch) {
             return model.scaled(batch, model.run().current_epoch() + 1.0);
           },
           [](Session<>& session) { session.stepper->end_epoch(); })},
      {"a rate that the step asks for",
       changing(
           [](Probe& model, const Batch& batch) {
             return model.scaled(batch, model.optimizers()[0].lr());
           },
           [](Session<>& session) {
             session.stepper->run().optimizers()[0].set_lr(0.1);
           })},
      {"a tensor's value",
       changing(scaled_by_tensor,
                [](Session<>& session) { session.model->kept.fill_(3); })},
      {"a replaced tensor", changing(scaled_by_tensor,
                                     [](Session<>& session) {
                                       session.model->kept =
                                           session.model->kept * 3;
                                     })},
      {"set_data", changing(&Probe::classify,
                            [](Session<>& session) {
                              Tensor& weight = session.model->head->weight;
                              weight.set_data(weight.detach() * 2);
                            })},
      {"a resized tensor", changing(
                               [](Probe& model, const Batch& batch) {
                                 return model.scaled(batch, model.kept.sum());
                               },
                               [](Session<>& session) {
                                 session.model->kept.resize_({3}).fill_(1);
                               })},
      {"a frozen parameter",
       changing(&Probe::classify,
                [](Session<>& session) {
                  session.model->body->weight.requires_grad_(false);
                })},
      {"eval mode",
       changing(
           [](Probe& model, const Batch& batch) {
             return model.scaled(batch, model.dropout(batch["x"]).sum());
           },
           [](Session<>& session) { session.model->dropout->eval(); })},
      {"dropped gradients",
       changing(&Probe::classify,
                [](Session<>& session) { session.model->zero_grad(); })},
  }));
  CAPTURE(name);
  check_compiles(trial);
}

TEST_CASE("a rate that changes on every step needs no new recording") {
  check_compiles({.program = [](Session<>& session) {
    for (int i = 1; i <= 30; ++i) {
      session.stepper->run().optimizers()[0].set_lr(0.01 / i);
      session.train(1);
    }
  }});
}

TEST_CASE("a spot check finds a number that changed unannounced") {
  Session<> session(quiet(R"({"trainer": {"compile": true}})"),
                    with_step(scaled_by_number).set_up);
  session.train(30);
  session.model->number = 0.25;
  CHECK_THROWS_WITH(
      session.train(100),
      ContainsSubstring("aten::mul.Scalar was 1. and is now 0.25") &&
          ContainsSubstring("in doubt") && ContainsSubstring("recompile()"));
}

TEST_CASE("each shape of batch gets a plan, unless it never comes again") {
  const auto with_rows = [](const std::function<int64_t(int)>& rows) {
    return Trial<>{.program = [rows](Session<>& session) {
      for (int i = 0; i < 60; ++i) {
        session.step(batch_for(i, rows(i)));
      }
    }};
  };
  check_compiles(with_rows([](int step) { return 1 + (step % 3); }));

  const Verdict verdict = check_twins(with_rows([](int i) { return i + 1; }));
  CHECK(verdict.calls == verdict.steps);
}

TEST_CASE("a step may fill a cache on its first call") {
  check_compiles(with_step([](Probe& model, const Batch& batch) {
    if (model.calls == 1) {
      model.kept = batch["x"].std();
    }
    return scaled_by_tensor(model, batch);
  }));
}

TEST_CASE("a replay draws the numbers that the step would") {
  check_compiles(with_step([](Probe& model, const Batch& batch) {
    const Tensor noise = torch::randn_like(batch["x"]) + torch::rand({});
    return Step{.loss =
                    model.dropout(model.forward(batch["x"] + noise)).mean()};
  }));
}

TEST_CASE("hooks run on every step, and what they change or keep counts") {
  std::vector<std::vector<Tensor>> seen;
  check_compiles<WithHooks>(
      {.config = R"({"regularizers": [{"name": "l2", "weight":
           {"name": "warmup", "options": {"steps": 50, "to": 0.1}}}]})",
       .program = [&](Session<WithHooks>& session) {
         session.train(50);
         CHECK(session.model->hook_calls == 50);
         seen.push_back(session.model->seen);
       }});

  REQUIRE(seen[0].size() == seen[1].size());
  for (size_t i = 0; i < seen[0].size(); ++i) {
    REQUIRE(gap(seen[0][i], seen[1][i]) == 0);
  }
}

TEST_CASE("a logged tensor keeps its value if the step then changes it") {
  check_compiles(with_step([](Probe& model, const Batch& batch) {
    const Tensor factor = batch["x"].square().mean().sqrt().exp();
    model.log("before", factor, {.on_epoch = true});
    return model.scaled(batch, factor.add_(1));
  }));
}

TEST_CASE("a loss that is not finite does not reach the weights in a replay") {
  Session<> session(quiet(R"({"trainer": {"compile": "strict"}})"),
                    [](Probe&) {});
  session.train(12);
  const Tensor before = session.model->head->weight.clone();
  const int calls = session.model->calls;

  Batch bad = batch_for(0);
  bad["x"].fill_(NAN);
  const auto step_and_read = [&] {
    session.step(bad);
    session.stepper->end_epoch();
  };
  CHECK_THROWS_WITH(
      step_and_read(),
      ContainsSubstring("the loss at step 12 is") && ContainsSubstring("nan"));
  CHECK(session.model->calls == calls);
  CHECK(gap(session.model->head->weight, before) == 0);

  session.train(1);
  CHECK(session.model->head->weight.isfinite().all().item<bool>());
  CHECK(gap(session.model->head->weight, before) > 0);
}

TEST_CASE("a read through const_data_ptr is found before the first replay") {
  // Up to step 20 the read changes nothing that two recordings could show.
  Trial<> trial = with_step([](Probe& model, const Batch& batch) {
    model.log("sum", batch["x"].sum(), {.on_epoch = true});
    model.kept.mul_(0.9);
    const Tensor noise = torch::rand({});
    const Tensor labels = batch["y"].cpu();
    const bool is_flagged = labels.const_data_ptr<int64_t>()[0] == 2;
    return model.scaled(batch, model.kept * noise * (is_flagged ? 5 : 1));
  });
  trial.program = [](Session<>& session) {
    while (session.steps < 30) {
      const Batch batch = batch_for(session.steps);
      batch["y"][0] = session.steps == 20 ? 2 : 0;
      session.step(batch);
    }
  };
  if (TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 14) {
    SKIP("this LibTorch may have no way to see such a read");
  }

  trial.mode = "true";
  CHECK_THAT(check_twins(trial).notices, ContainsSubstring("data_ptr()"));
  Session<> strict(quiet(R"({"trainer": {"compile": "strict"}})"),
                   trial.set_up);
  CHECK_THROWS_WITH(trial.program(strict), ContainsSubstring("data_ptr()"));
}

TEST_CASE("a write to the memory of a field is an error") {
  const int steps_before = GENERATE(0, 10);
  Session<> session(quiet(R"({"trainer": {"compile": true}})"),
                    [](Probe& probe) {
                      probe.kept = torch::ones({6, 4}, device());
                      probe.step = [](Probe& model, const Batch& batch) {
                        model.kept.copy_(batch["x"] + batch["x"][0]);
                        return model.classify(batch);
                      };
                    });
  session.train(steps_before);
  CHECK_THROWS_WITH(
      session.step({{"x", session.model->kept}, {"y", batch_for(0)["y"]}}),
      ContainsSubstring("shares its memory with a field"));
}

TEST_CASE("the profiler says how each step ran, and why it was recorded") {
  const CapturedErrors errors;
  Session<> session(quiet(R"({"trainer": {"compile": true},
                              "callbacks": [{"name": "profiler"}]})"),
                    [](Probe&) {});
  session.train(10);
  session.stepper->run().recompile();
  session.train(3);
  session.stepper->finish();
  CHECK_THAT(errors.text(),
             ContainsSubstring(c10::str(
                 "training_step: ", 13 - session.model->calls, " replayed")) &&
                 ContainsSubstring("1 recorded for recompile()"));
  if (device().is_cpu()) {
    CHECK_THAT(errors.text(),
               ContainsSubstring("own kernel  addmm [6, 8]") &&
                   ContainsSubstring("fused loop  tanh [6, 8]") &&
                   ContainsSubstring("us a replay"));
  }
}

TEST_CASE("compile takes true, false and \"strict\"") {
  CHECK_THROWS_WITH(levin::Trainer(quiet(R"({"trainer": {"compile": "yes"}})")),
                    ContainsSubstring(R"(expected true, false or "strict")"));
}
