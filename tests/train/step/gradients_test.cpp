// Accumulation, weights and clipping.
#include "support/training.h"

using namespace testing;

TEST_CASE("a short last window is a mean of its own batches") {
  Scalar model;
  Trainer(descending(R"({"trainer": {"accumulate_grad_batches": 2}})"))
      .fit(model, ones(5));
  CHECK(model.value() == -3);  // Lightning gives -2.5
}

TEST_CASE("a result does not depend on how the batch was cut") {
  const int64_t size = GENERATE(1, 2, 3, 4, 7);
  Scalar model;
  Trainer(descending(R"({"trainer": {"accumulate_grad_batches": 7}})"))
      .fit(model, loader_of("[1, 2, 4, 8, 16, 32, 7]", size));
  CHECK(model.value() == near(-10));
}

TEST_CASE("Step::weight weighs the gradients and the epoch's mean") {
  Scalar model;
  model.step = [&](const Batch& batch) {
    const auto x = batch["x"].sum();
    return Step{.loss = (model.w + 1) * x, .weight = x.item<double>()};
  };
  const auto results =
      Trainer(descending(R"({"trainer": {"accumulate_grad_batches": 2}})"))
          .fit(model, loader_of("[1, 3]"));
  CHECK(model.value() == near(-2.5));
  CHECK(results.at("train_loss") == near(2.5));
}

TEST_CASE("a batch counts by its samples, not by its longest field") {
  const levin::StreamLoader graphs([](const levin::Pass&) {
    return [nodes = 2]() mutable -> std::optional<Batch> {
      if (nodes > 8) {
        return std::nullopt;
      }
      Batch one = {{"x", torch::full({nodes}, nodes == 2 ? 1.0 : 3.0)}};
      one.set_size(1);
      nodes += 6;
      return one;
    };
  });
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.loss = batch["x"].mean()};
  };
  CHECK(Trainer(quiet()).validate(model, graphs).at("val_loss") == 2);
}

TEST_CASE("an empty Step skips its batch") {
  const int window = GENERATE(1, 3);
  Scalar model;
  model.step = [&](const Batch& batch) {
    const auto x = batch["x"].sum();
    return x.item<double>() == 100 ? Step() : Step{.loss = model.w * x};
  };
  Trainer(descending().with("trainer.accumulate_grad_batches",
                            std::to_string(window)))
      .fit(model, loader_of("[1, 100, 3]"));
  CHECK(model.value() == (window == 1 ? -4 : -2));
}

TEST_CASE("gradients are clipped by norm or by value") {
  const auto clipped = [](std::string_view settings) {
    Scalar model;
    const auto v = model.register_parameter("v", torch::zeros_like(model.w));
    model.step = [&](const Batch&) {
      return Step{.loss = (3 * model.w) - (4 * v)};
    };
    Trainer(descending().merged(Options().with("trainer", settings)))
        .fit(model, ones(1));
    return torch::stack({model.w, v});
  };
  CHECK(gap(clipped(R"({"gradient_clip_val": 1})"), numbers("[-0.6, 0.8]")) <
        1e-6);
  CHECK(gap(clipped(R"({"gradient_clip_val": 9})"), numbers("[-3, 4]")) == 0);
  CHECK(
      gap(clipped(
              R"({"gradient_clip_val": 3.5, "gradient_clip_algorithm": "value"})"),
          numbers("[-3, 3.5]")) == 0);
}

TEST_CASE("samples that the mask leaves out do not count in the weight") {
  // Negative values are padding. The real ones are 1, 2 and 6.
  Scalar model;
  model.step = [&](const Batch& batch) {
    const auto real = batch["x"] > 0;
    const auto output = model.w * batch["x"];
    return Step{.loss = output.masked_select(real).mean(),
                .output = output,
                .mask = real};
  };
  Trainer(descending(R"({"trainer": {"accumulate_grad_batches": 3}})"))
      .fit(model, loader_of("[1, 2, -1, -1, 6, -1]", 2));
  CHECK(model.value() == near(-3));
}
