// What a whole training step costs a device.
#include "compile/twins.h"
#include "simulated_device/counts.h"
#include "simulated_device/everything_on.h"

using namespace testing;
using simulated::Counts;
using simulated::counts_of;

namespace {

std::string listed(const Counts& counts) {
  std::string text;
  for (const auto& [name, count] : counts.by_operator) {
    text += c10::str(name, ": ", count, "\n");
  }
  return text;
}

/// The counts of the step that follows `before` others.
Counts counts_after(Session<>& session, int before) {
  session.train(before - session.steps);
  return counts_of([&] { session.train(1); });
}

}  // namespace

TEST_CASE("a step waits once if it writes a log row, and otherwise never") {
  const char* mode = GENERATE("false", "strict");
  const char* clipping = GENERATE("norm", "value");
  CAPTURE(mode, clipping);
  Session<> session(with_everything_on()
                        .with("trainer.compile", mode)
                        .with("trainer.gradient_clip_algorithm", clipping),
                    log_in_step);
  for (int step = 10; step < 30; ++step) {
    const Counts counts = counts_after(session, step);
    INFO("step " << step << "\n" << listed(counts));
    CHECK(counts.read_backs == (step % 10 == 9 ? 1 : 0));
    CHECK(counts.blocking_uploads == 0);
  }
}

TEST_CASE("supervised losses keep their counts on the device") {
  const int window = GENERATE(1, 2);
  Session<> session(
      with_everything_on()
          .with("trainer.compile", GENERATE("false", "strict"))
          .with("trainer.accumulate_grad_batches", std::to_string(window))
          .with("losses",
                R"([{"name": "cross_entropy", "options": {"weight": [1, 2, 3]}},
                              {"name": "focal"}, {"name": "dice"}])"),
      log_in_step);
  for (int batch = 20; batch < 40; ++batch) {
    const Counts counts = counts_after(session, batch);
    INFO("batch " << batch << "\n" << listed(counts));
    CHECK(counts.read_backs == ((batch + 1) % (10 * window) == 0 ? 1 : 0));
    CHECK(counts.blocking_uploads == 0);
  }
}

TEST_CASE("a mask that comes with the batch is never read back") {
  Session<> session(
      with_everything_on().with("trainer.compile", GENERATE("false", "strict")),
      [](Probe& probe) {
        probe.step = [](Probe& model, const Batch& batch) {
          Step step = model.classify(batch);
          step.mask = batch["real"];
          return step;
        };
      });
  const auto train = [&] {
    Batch batch = batch_for(session.steps);
    batch.set("real", torch::arange(6) != session.steps % 6);
    session.step(batch);
  };

  // The spot checks of a compiled step, which do read the mask, are over by
  // now.
  while (session.steps < 30) {
    train();
  }
  for (int step = 30; step < 50; ++step) {
    const Counts counts = counts_of(train);
    INFO("step " << step << "\n" << listed(counts));
    CHECK(counts.read_backs == (step % 10 == 9 ? 1 : 0));
    CHECK(counts.blocking_uploads == 0);
  }
}

TEST_CASE("a mask that is changed on the device counts as it is then") {
  Scalar model;
  model.step = [&](const Batch& batch) {
    batch["real"][0].fill_(false);
    return Step{
        .loss = model.w * 1, .output = batch["x"], .mask = batch["real"]};
  };
  levin::Stepper stepper(model, quiet(R"({"regularizers": [
      {"name": "l1"}]})"));
  const levin::Report report = stepper.step(
      {{"x", numbers("[1, 2, 4]")}, {"real", torch::ones({3}, torch::kBool)}});
  CHECK(report.total().item<double>() == 6);
}

TEST_CASE("the calls for scaling and clipping do not grow with the model") {
  const auto calls = [](std::string_view config, int tensors) {
    Session<> session(quiet(config), [tensors](Probe& probe) {
      for (int i = 0; i < tensors; ++i) {
        probe.register_parameter(c10::str("more", i), torch::ones({2}));
      }
      probe.step = [](Probe& model, const Batch& batch) {
        const Tensor own = torch::stack(model.parameters(/*recurse=*/false));
        return model.scaled(batch, own.mean());
      };
    });
    return counts_after(session, 3).calls;
  };

  // Each is compared with a run that has the same forward and backward pass.
  const auto [base, config] = GENERATE(table<std::string, std::string>(
      {{"{}", R"({"trainer": {"gradient_clip_val": 0.1}})"},
       {"{}", R"({"trainer": {"gradient_clip_val": 0.1,
                              "gradient_clip_algorithm": "value"}})"},
       {R"({"trainer": {"precision": "bf16-mixed"}})",
        R"({"trainer": {"precision": "16-mixed"}})"}}));
  CAPTURE(config);
  const int64_t added = calls(config, 2) - calls(base, 2);
  CHECK(added > 0);
  CHECK(calls(config, 50) - calls(base, 50) == added);
}

TEST_CASE("a replay is one launch, however deep the model is") {
  const auto counts = [](int depth) {
    Session<> session(quiet(R"({"trainer": {"compile": "strict"}})"),
                      with_depth(depth));
    return counts_after(session, 12);
  };
  const Counts shallow = counts(1);
  INFO(listed(shallow));
  CHECK(shallow.by_operator.at("a graph") == 1);
  CHECK(counts(30).calls == shallow.calls);
}

TEST_CASE("data that lies on the device is shuffled there without a wait") {
  const levin::TensorLoader loader(placed(batch_for(0, 20)),
                                   {.batch_size = 4, .shuffle = true});
  levin::NextBatch next = loader.open({});
  const Counts counts = counts_of([&] { next(); });
  CHECK(counts.calls == 2);  // a gather for each field
  CHECK(counts.read_backs + counts.blocking_uploads == 0);
}

TEST_CASE("a bad loss is reported with its step, and changes no weight") {
  Session<> session(
      with_everything_on().with("trainer.compile", GENERATE("false", "strict")),
      log_in_step);
  session.train(13);
  const Tensor before = session.model->head->weight.clone();

  Batch bad = batch_for(0);
  bad["x"].fill_(NAN);
  session.step(bad);
  CHECK_THROWS_WITH(session.train(6), ContainsSubstring("the loss at step 13"));
  CHECK(gap(session.model->head->weight, before) == 0);
}
