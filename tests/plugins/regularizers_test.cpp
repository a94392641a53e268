#include "support/plugins.h"

namespace testing {
namespace {

using Case = std::pair<std::string, std::string>;  // a name, and its options

const double kLog2 = std::log(2.0);

double penalty_of(std::string_view name, std::string_view options,
                  const Tensor& output, const Batch& data = {}) {
  return number(penalty(name, options, output, data).value);
}

Tensor log_of(std::string_view probabilities) {
  return numbers(probabilities).log();
}

TEST_CASE("gradients match finite differences") {
  const std::vector<Case> cases = {
      {"l1", "{}"},
      {"l1", R"({"target": "probs", "lambda": 3, "reduction": "mean"})"},
      {"l2", R"({"target": "probs"})"},
      {"l2", R"({"center": "mean", "clip": 0.7})"},
      {"l2", R"({"center": -1, "reduction": "mean"})"},
      {"elastic_net", R"({"l1_ratio": 0.3})"},
      {"entropy", "{}"},
      {"entropy", R"({"mode": "maximize", "normalize": true})"},
      {"entropy", R"({"temperature": 2, "reduction": "sum"})"},
      {"kl_divergence", R"({"reference_field": "r"})"},
      {"kl_divergence", R"({"reference_field": "r", "direction": "reverse"})"},
      {"kl_divergence", R"({"reference_field": "r", "symmetric": true})"},
      {"consistency", R"({"pair_field": "r"})"},
      {"consistency", R"({"pair_field": "r", "metric": "l1"})"},
      {"consistency", R"({"pair_field": "r", "metric": "cosine"})"},
      {"consistency", R"({"pair_field": "r", "metric": "kl"})"},
      {"orthogonality", "{}"},
      {"orthogonality", R"({"axis": "sequence", "target": "probs"})"},
      {"orthogonality", R"({"axis": "vocabulary", "mode": "hard"})"},
      {"orthogonality",
       R"({"mode": "spectral", "normalize": false, "target": "probs"})"},
      {"gradient_penalty", R"({"loss_fn": "sum_squares"})"},
      {"gradient_penalty",
       R"({"loss_fn": "sum_squares", "per_sample": true, "one_sided": true})"},
      {"gradient_penalty", R"({"loss_fn": "sum_squares", "mix": 0.3,
          "mode": "interpolated", "reference_field": "r"})"}};

  torch::manual_seed(0);
  const auto noise = [] {
    return torch::randn({2, 3, 4}, torch::kDouble).log_softmax(-1).to(device());
  };
  const Context context = float64_context();
  for (const auto& [name, options] : cases) {
    CAPTURE(name, options);
    const Tensor x = noise().requires_grad_();
    const Batch data = {{"r", noise().requires_grad_()}};
    const auto plugin = context.create<levin::Regularizer>(name, json(options));
    const auto value = [&] { return plugin->compute(data, x, context).value; };

    CHECK(slope_gap(value, x) < 1e-6);
    if (options.find("\"r\"") != std::string::npos) {
      CHECK(slope_gap(value, data["r"]) < 1e-6);
    }
  }
}

TEST_CASE("a class with the probability 0 changes nothing") {
  const std::vector<Case> cases = {
      {"entropy", "{}"},
      {"entropy", R"({"temperature": 0.5})"},
      {"kl_divergence", R"({"reference_field": "r"})"},
      {"kl_divergence", R"({"reference_field": "r", "direction": "reverse"})"},
      {"kl_divergence", R"({"reference_field": "r", "symmetric": true})"},
      {"consistency", R"({"pair_field": "r", "metric": "kl"})"},
      {"consistency", R"({"pair_field": "r", "reduction": "sum"})"},
      {"l1", R"({"target": "probs"})"},
      {"l2", R"({"target": "probs"})"},
      {"elastic_net", R"({"target": "probs"})"},
      {"orthogonality", R"({"target": "probs"})"}};

  const Tensor r = log_of("[[0.5, 0.5, 0], [0.9, 0.1, 0]]");
  for (const auto& [name, options] : cases) {
    CAPTURE(name, options);
    const Tensor x = log_of("[[0.2, 0.8, 0], [0.6, 0.4, 0]]").requires_grad_();
    const Tensor with = penalty(name, options, x, {{"r", r}}).value;
    const Tensor without =
        penalty(name, options, x.slice(1, 0, 2), {{"r", r.slice(1, 0, 2)}})
            .value;
    CHECK(number(with) == near(number(without)));
    CHECK(gradient(with, x).isfinite().all().item<bool>());
    CHECK(gap(gradient(with, x), gradient(without, x)) < 1e-12);
  }
}

TEST_CASE("KL is capped where only one side rules a class out") {
  const Tensor x = log_of("[1, 0]").requires_grad_();
  const Batch data = {{"r", log_of("[0.5, 0.5]")}};
  const Term term =
      penalty("kl_divergence",
              R"({"reference_field": "r", "direction": "reverse"})", x, data);
  CHECK(number(term.value) == near((0.5 * -kLog2) + (0.5 * 100)));
  CHECK(gap(gradient(term.value, x), numbers("[-0.5, 0]")) < 1e-12);
}

TEST_CASE("l1, l2 and elastic_net report their metrics") {
  const Tensor x = numbers("[1, -2, 6]");
  const Term l1 = penalty("l1", R"({"lambda": 2})", x);
  CHECK(metric_of(l1, "l1_raw") == 18);
  CHECK(metric_of(l1, "l1_mean") == 3);

  const Term l2 = penalty("l2", R"({"center": 1, "clip": 4})", x);
  CHECK(metric_of(l2, "l2_raw") == 0 + 9 + 16);
  CHECK(metric_of(l2, "l2_mean") == near(41.0 / 3));
  CHECK(metric_of(l2, "center") == 1);

  const Term both = penalty("elastic_net", R"({"l1_ratio": 0.25})", x);
  CHECK(metric_of(both, "elastic_net") == (0.25 * 9) + (0.75 * 41));
  CHECK(metric_of(both, "l1_ratio") == 0.25);
}

TEST_CASE("the target can be probabilities or a field") {
  const Tensor x = log_of("[0.25, 0.75]");
  const Batch data = {{"h", numbers("[3, -4]")}};
  CHECK(penalty_of("l2", R"({"target": "probs"})", x) == near(0.625));
  CHECK(penalty_of("l1", R"({"target": "field", "field": "h"})", x, data) == 7);
  CHECK(penalty_of("l2", R"({"field": "h"})", x, data) == 25);
}

TEST_CASE("the target can be parameters, chosen by a pattern") {
  levin::NamedTensors parameters;
  parameters.insert("a.weight", variable("[[1, 0], [1, 1]]"));
  parameters.insert("a.bias", variable("[-2, 0.5]"));
  parameters.insert("conv.weight", variable("[[[3], [0]], [[4], [3]]]"));
  const Context context = float64_context(parameters);
  const auto value = [&](std::string_view name, std::string_view options) {
    return penalty(name, options, {}, {}, context).value;
  };

  CHECK(number(value("l1", R"({"target": "parameters"})")) == 15.5);
  CHECK(number(value("l1", R"({"parameters": "*.weight"})")) == 13);
  CHECK(number(value("l2", R"({"parameters": ["a.bias", "conv.*"],
                               "reduction": "mean"})")) == near(38.25 / 6));
  CHECK(number(value("elastic_net", R"({"parameters": "a.bias"})")) == 3.375);

  // The cosines between the rows are 1 / sqrt(2) and 0.8. The bias is left out.
  const auto orthogonality = [&] {
    return value("orthogonality", R"({"target": "parameters"})");
  };
  CHECK(number(orthogonality()) == near(2 * (0.5 + 0.64)));
  CHECK(slope_gap(orthogonality, parameters["conv.weight"]) < 1e-6);

  CHECK_THROWS_WITH(value("l1", R"({"parameters": "b.*"})"),
                    ContainsSubstring(R"("b.*" matches no parameter)"));
  CHECK_THROWS_WITH(value("orthogonality", R"({"parameters": "a.bias"})"),
                    ContainsSubstring("is a matrix"));
}

TEST_CASE("a penalty on parameters trains them") {
  Scalar model;
  model.w.detach().fill_(4);
  levin::Trainer(quiet(R"({"optimizer": {"name": "sgd", "options": {"lr": 1}},
    "regularizers": [{"name": "l2", "weight": 0.25,
                      "options": {"parameters": "w"}}]})"))
      .fit(model, loader_of("[0, 0]"));
  CHECK(model.value() == 1);  // each step takes 0.25 * 2w away
}

TEST_CASE("entropy's options") {
  const Tensor x = log_of("[[0.5, 0.5], [1, 0]]");
  CHECK(penalty_of("entropy", "{}", x) == near(kLog2 / 2));
  CHECK(penalty_of("entropy", R"({"reduction": "sum"})", x) == near(kLog2));
  CHECK(penalty_of("entropy", R"({"normalize": true})", x) == near(0.5));
  CHECK(penalty_of("entropy", R"({"normalize": true})", numbers("[[0]]")) == 0);
  CHECK(gap(penalty("entropy", R"({"reduction": "none"})", x).value,
            numbers("[1, 0]") * kLog2) < 1e-12);

  // Halving the logits of (0.9, 0.1) gives (0.75, 0.25).
  const Term warm =
      penalty("entropy", R"({"mode": "maximize", "temperature": 2})",
              log_of("[0.9, 0.1]"));
  CHECK(number(warm.value) ==
        near((0.75 * std::log(0.75)) + (0.25 * std::log(0.25))));
  CHECK(metric_of(warm, "entropy") == number(warm.value));
  CHECK(metric_of(warm, "temperature") == 2);
}

TEST_CASE("kl_divergence's directions, references and metrics") {
  const Tensor x = log_of("[[0.5, 0.5], [0.25, 0.75]]");
  const Batch data = {{"r", log_of("[[0.25, 0.75], [0.25, 0.75]]")}};
  const double forward = 0.5 * std::log(4.0 / 3);
  const double reverse = (0.75 * std::log(1.5)) - (0.25 * kLog2);

  const Term term =
      penalty("kl_divergence", R"({"reference_field": "r"})", x, data);
  CHECK(number(term.value) == near(forward / 2));
  CHECK(metric_of(term, "kl_divergence") == near(forward / 2));
  CHECK(metric_of(term, "kl_max") == near(forward));
  CHECK(metric_of(term, "kl_min") == near(0));
  CHECK(penalty_of("kl_divergence", R"({"reference_field": "r",
    "direction": "reverse", "reduction": "sum"})",
                   x, data) == near(reverse));
  CHECK(penalty_of("kl_divergence", R"({"reference_field": "r",
    "symmetric": true})",
                   x, data) == near((forward + reverse) / 4));

  // A reference that is written out comes before a field.
  CHECK(penalty_of("kl_divergence", R"({"reference_logprobs": [-1, -3],
    "reference_field": "r"})",
                   log_of("[1, 0]"), data) == near(1));

  const Tensor scale = variable("1");
  Context context = float64_context();
  context.offer("teacher", [&](const Tensor& input) { return scale * input; });
  const Term taught =
      penalty("kl_divergence",
              R"({"compute_reference": "teacher", "input_field": "r"})", x,
              data, context);
  CHECK(number(taught.value) == near(forward / 2));
  CHECK_FALSE(taught.value.requires_grad());

  CHECK_THROWS_WITH(
      penalty("kl_divergence", R"({"reference_field": "r"})", x[0], data),
      ContainsSubstring("has the shape [2, 2], expected the output's, [2]"));
}

TEST_CASE("consistency's kl is symmetric, and its field is broadcast") {
  const Batch data = {{"original_logprobs", log_of("[0.25, 0.75]")}};
  CHECK(penalty_of("consistency", R"({"metric": "kl"})",
                   log_of("[[0.5, 0.5], [0.25, 0.75]]"),
                   data) == near(0.5 * 0.25 * std::log(3.0) / 2));
  CHECK_THROWS_WITH(
      penalty("consistency", "{}", numbers("[1, 2, 3]"), data),
      ContainsSubstring(R"("original_logprobs" has the shape [2], expected)"));
}

TEST_CASE("orthogonality's modes and axes") {
  const auto value = [](const char* key, const char* choice, const char* x) {
    return penalty_of(
        "orthogonality",
        json(R"({"normalize": false})").with(key, choice).to_json(),
        numbers(x));
  };

  // The rows' Gram matrix is [[5, 11], [11, 25]]; the columns' has 14 off it.
  const char* matrix = "[[1, 2], [3, 4]]";
  CHECK(value("mode", "soft", matrix) == 242);
  CHECK(value("mode", "hard", matrix) == 242 + 16 + 576);
  CHECK(value("mode", "spectral", matrix) == 242 + (28 * 28));
  CHECK(value("axis", "vocabulary", matrix) == 2 * 14 * 14);

  const char* tokens = "[[[1, 0], [2, 1]], [[0, 3], [0, 1]]]";
  CHECK(value("axis", "rows", tokens) == 2 * (4 + 9 + 1 + 9));
  CHECK(value("axis", "sequence", tokens) == 2 * 5 * 5);
  CHECK(value("axis", "vocabulary", tokens) == 2 * 2 * 2);

  const Tensor with_zeros = variable("[[0, 0], [1, 2]]");
  CHECK(gradient(penalty("orthogonality", "{}", with_zeros).value, with_zeros)
            .isfinite()
            .all()
            .item<bool>());
}

TEST_CASE("a wrong option fails when the regularizer is made") {
  const auto [name, options, message] =
      GENERATE(table<std::string, std::string, std::string>(
          {{"l1", R"({"lamda": 1})", R"(Did you mean "lambda"?)"},
           {"l1", R"({"lambda": -1})", "lambda: expected a number of at least"},
           {"l1", R"({"reduction": "none"})", R"(one of "sum", "mean")"},
           {"l1", R"({"target": "field"})", "field: this key is required"},
           {"l1", R"({"target": "parameters"})", "there are none"},
           {"l2", R"({"target": "probs", "field": "h"})", "has no effect"},
           {"l2", R"({"center": "middle"})", R"(found "middle")"},
           {"l2", R"({"clip": true})", "clip: expected a number"},
           {"elastic_net", R"({"l1_ratio": 2})", "at most 1"},
           {"entropy", R"({"temperature": 0})", "above 0"},
           {"kl_divergence", "{}", "needs one of reference_logprobs"},
           {"kl_divergence", R"({"compute_reference": "f"})", "no function"},
           {"kl_divergence", R"({"reference_field": "r", "input_field": "x"})",
            "only has an effect"},
           {"gradient_penalty", R"({"loss_fn": "sum", "reference_field": "r"})",
            "only has an effect"},
           {"consistency", R"({"metric": "l2"})", R"(found "l2")"},
           {"orthogonality", R"({"axis": "columns"})", R"(found "columns")"}}));
  CHECK_THROWS_WITH(Registry().create<levin::Regularizer>(name, json(options)),
                    ContainsSubstring(message));
}

}  // namespace
}  // namespace testing
