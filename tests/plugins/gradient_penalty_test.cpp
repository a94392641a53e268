#include "support/plugins.h"

namespace testing {
namespace {

/// The penalty on `function`, which is offered as "f".
Tensor penalty_on(const levin::Function& function, std::string_view options,
                  const Tensor& output, const Batch& data = {},
                  Context context = float64_context()) {
  context.offer("f", function);
  return penalty("gradient_penalty",
                 json(options).with("loss_fn", "f").to_json(), output, data,
                 context)
      .value;
}

Tensor half_square(const Tensor& x) {
  return x.square().sum() / 2;  // its gradient is x itself
}

constexpr const char* kWganGp = R"({"mode": "interpolated", "per_sample": true,
                                    "reference_field": "real"})";

TEST_CASE("a sample's norm is over all its dimensions, not its channels") {
  const Tensor images = torch::rand({3, 1, 2, 2}, torch::kDouble);
  const auto critic = [](const Tensor& x) { return x.sum({1, 2, 3}); };
  CHECK(number(penalty_on(critic, kWganGp, images, {{"real", -images}})) == 1);
}

TEST_CASE("the penalty reaches the critic's weights, and is finite at zero") {
  const Tensor x = torch::rand({5, 2}, torch::kDouble);
  const Tensor w = variable("[3, 4]");
  const auto value = [&] {
    return penalty_on([&](const Tensor& input) { return input.mv(w); }, kWganGp,
                      x, {{"real", -x}});
  };
  CHECK(number(value()) == near(16));
  CHECK(gap(gradient(value(), w), numbers("[4.8, 6.4]")) < 1e-12);

  w.detach().zero_();
  CHECK(number(value()) == near(1));
  CHECK(gradient(value(), w).isfinite().all().item<bool>());
}

TEST_CASE("the mode output, with the built-in functions") {
  const Tensor x = numbers("[[3, 0], [0, 4]]");
  const auto value = [&](std::string_view options) {
    return number(penalty("gradient_penalty", options, x).value);
  };
  CHECK(value(R"({"loss_fn": "sum"})") == 1);      // the norm is 2
  CHECK(value(R"({"loss_fn": "mean"})") == 0.25);  // 1/2
  CHECK(value(R"({"loss_fn": "sum_squares"})") == 81);
  CHECK(value(R"({"loss_fn": "sum_squares", "target_norm": 0})") == 100);

  // The samples' norms are 6 and 8.
  CHECK(value(R"({"loss_fn": "sum_squares", "per_sample": true})") == 37);
  CHECK(value(R"({"loss_fn": "sum_squares", "per_sample": true,
                  "target_norm": 7})") == 1);
  CHECK(value(R"({"loss_fn": "sum_squares", "per_sample": true,
                  "target_norm": 7, "one_sided": true})") == 0.5);

  const torch::NoGradGuard no_grad;
  CHECK(value(R"({"loss_fn": "sum_squares"})") == 81);
}

TEST_CASE("the mixing factor can be fixed") {
  const Tensor x = numbers("[[8], [8]]");
  const Batch data = {{"reference_logprobs", numbers("[[4], [4]]")},
                      {"e", numbers("[0, 0.5]")}};
  const Options options = json(R"({"mode": "interpolated", "target_norm": 0})");
  CHECK(number(penalty_on(half_square, options.with("mix", "0.25").to_json(), x,
                          data)) == 25 + 25);
  CHECK(number(penalty_on(half_square, options.with("mix", "e").to_json(), x,
                          data)) == 16 + 36);
}

TEST_CASE("mixing factors follow from the seed, and shift no other draw") {
  // Between zeros and ones, the point that f sees is the factors.
  const auto factors = [](bool per_sample, uint64_t seed) {
    Tensor seen;
    const auto spy = [&](const Tensor& point) {
      seen = point.detach();
      return point.sum();
    };
    const Tensor ones = torch::ones({4, 3}, torch::kDouble);
    penalty_on(spy,
               json(kWganGp)
                   .with("per_sample", per_sample ? "true" : "false")
                   .to_json(),
               ones, {{"real", ones * 0}},
               float64_context(levin::NamedTensors(), seed));
    return seen;
  };
  const auto distinct = [](const Tensor& values) {
    return std::get<0>(torch::_unique(values)).numel();
  };

  torch::manual_seed(3);
  const Tensor next_draw = torch::rand({2});
  torch::manual_seed(3);
  CHECK(distinct(factors(false, 1)) == 1);
  CHECK(distinct(factors(true, 1)) == 4);
  CHECK(distinct(factors(true, 1)[0]) == 1);
  CHECK(factors(true, 1).equal(factors(true, 1)));
  CHECK_FALSE(factors(true, 1).equal(factors(true, 2)));
  CHECK(torch::rand({2}).equal(next_draw));
}

TEST_CASE("the mode input does not depend on the batch size or on padding") {
  // A sample's loss is (w . x)^2 / 2, so its gradient's norm is |w . x| |w|.
  const Tensor w = variable("[3, 4]");
  levin::Objective objective(json(R"({"regularizers": [
    {"name": "gradient_penalty",
     "options": {"mode": "input", "field": "x", "target_norm": 0}}]})"),
                             float64_context());
  const auto value = [&](std::string_view x, const Tensor& mask = {}) {
    Batch batch = {{"x", placed(x)}};
    objective.prepare(batch);
    const Tensor output = batch["x"].mv(w);
    const Tensor real = mask.defined() ? output.masked_select(mask) : output;
    const Tensor loss = real.square().mean() / 2;
    return objective
               .compute(batch, {.loss = loss,
                                .output = output,
                                .weight = real.numel(),
                                .mask = mask})
               .total() -
           loss;
  };

  const double wanted = 25 * (9 + 16) / 2.0;
  CHECK(number(value("[[1, 0], [0, 1]]")) == near(wanted));
  CHECK(number(value("[[1, 0], [0, 1], [1, 0], [0, 1]]")) == near(wanted));
  CHECK(number(value("[[1, 0], [9, 9], [0, 1]]",
                     placed("[1, 0, 1]").to(torch::kBool))) == near(wanted));
  CHECK(slope_gap([&] { return value("[[1, 0], [0, 1]]"); }, w) < 1e-5);
}

TEST_CASE("a module offers the function by name") {
  struct Offering : Scalar {
    Offering() {
      offer("scaled", [this](const Tensor& x) { return (w * x).sum(); });
    }
  } model;
  model.w.detach().fill_(3);
  const auto results = levin::Trainer(quiet(R"({
        "optimizer": {"name": "sgd", "options": {"lr": 0.25}},
        "regularizers": [{"name": "gradient_penalty", "options": {
          "mode": "input", "field": "x", "loss_fn": "scaled"}}]})"))
                           .fit(model, loader_of("[0]"));
  CHECK(results.at("train_gradient_penalty") == 4);  // (w - 1)^2
  CHECK(model.value() == 2);
}

TEST_CASE("gradient_penalty says what is wrong") {
  const Batch data = {{"short", numbers("[1]")},
                      {"three", numbers("[1, 2, 3]")},
                      {"reference_logprobs", numbers("[1, 2]")},
                      {"labels", torch::arange(2)}};
  const auto [options, message] = GENERATE(table<std::string, std::string>(
      {{R"({"mode": "inter", "loss_fn": "sum"})",
        R"(mode: expected one of "output", "interpolated", "input")"},
       {"{}", "loss_fn: this key is required"},
       {R"({"mode": "interpolated"})", "loss_fn: this key is required"},
       {R"({"loss_fn": "critic"})", R"(loss_fn: no function "critic")"},
       {R"({"mode": "input"})", "field: this key is required"},
       {R"({"loss_fn": "sum", "target_norm": -1})", "at least 0"},
       {R"({"loss_fn": "sum", "mix": 0.5})", "mix: only has an effect"},
       {R"({"mode": "input", "field": "z"})", R"(the batch has no field "z")"},
       {R"({"mode": "input", "field": "three"})", "needs Step::loss"},
       {R"({"loss_fn": "sum", "field": "labels"})", "expected floating point"},
       {R"({"mode": "interpolated", "loss_fn": "sum", "reference_field": "z"})",
        R"(the batch has no field "z")"},
       {R"({"mode": "interpolated", "loss_fn": "sum",
            "reference_field": "short"})",
        "has the shape [1], expected [2]"},
       {R"({"mode": "interpolated", "loss_fn": "sum", "mix": "three"})",
        "has the shape [3], expected one factor"}}));
  CHECK_THROWS_WITH(
      penalty("gradient_penalty", options, numbers("[1, 2]"), data),
      ContainsSubstring(message));
}

TEST_CASE("gradient_penalty needs samples") {
  CHECK_THROWS_WITH(penalty_on(half_square, "{}", numbers("[]")),
                    ContainsSubstring("the batch is empty"));
  CHECK_THROWS_WITH(penalty_on(half_square, "{}", {}),
                    ContainsSubstring("set Step::output"));
}

}  // namespace
}  // namespace testing
