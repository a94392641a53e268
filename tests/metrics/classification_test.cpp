#include "metrics/measuring.h"

namespace testing {
namespace {

constexpr auto kMultilabel = R"({"task": "multilabel"})";

/// On a device, a bad value is found without reading it, so it is not named.
auto refusal(const char* on_the_cpu, const char* on_a_device) {
  return ContainsSubstring(device().is_cpu() ? on_the_cpu : on_a_device);
}

/// The score of these predictions among four classes.
double class_score(std::string_view name, std::string_view options,
                   std::string_view predictions, std::string_view labels) {
  const Tensor output =
      torch::one_hot(numbers(predictions).to(torch::kLong), 4);
  return number(
      measured(name, json(options),
               {{"x", output.to(torch::kFloat)}, {"y", numbers(labels)}}));
}

TEST_CASE("one-hot labels are not taken for binary tasks") {
  CHECK_THROWS_WITH(
      score("accuracy", "{}", "[[-1, -2], [-2, -1]]", "[[1, 0], [0, 1]]"),
      ContainsSubstring("not one-hot labels"));
  CHECK(score("accuracy", "{}", "[[[1], [-2]], [[2], [1]]]",
              "[[1, 0], [0, 1]]") == 0.75);
}

TEST_CASE("accuracy picks as argmax does, among ties and NaN") {
  const Tensor scores = torch::tensor(
      {{1.F, 1.F, 0.F}, {0.F, NAN, NAN}, {NAN, 5.F, 0.F}, {0.F, 1.F, 2.F}});
  CHECK(number(measured("accuracy", {},
                        {{"x", scores}, {"y", scores.argmax(1)}})) == 1);
}

TEST_CASE("AUROC neither guesses what a score is nor saturates") {
  CHECK(score("auroc", "{}", "[0.9, 1.2]", "[0, 1]", /*batch_size=*/1) == 1);
  CHECK(score("auroc", "{}", "[50, 60, 70]", "[0, 1, 1]") == 1);
  CHECK(score("auroc", "{}", "[[0, 50], [0, 60], [0, 70]]", "[0, 1, 1]") == 1);
  CHECK(score("auroc", "{}", R"([[0, "-inf"], [0, 1]])", "[0, 1]") == 1);
  CHECK(std::isnan(score("auroc", "{}", "[1, 2]", "[1, 1]")));
}

TEST_CASE(
    "scores between 0 and 1 are logits unless the options say otherwise") {
  CHECK(score("accuracy", "{}", "[0.2, 0.9]", "[1, 1]") == 1);
  CHECK(score("accuracy", R"({"input": "probs"})", "[0.2, 0.9]", "[1, 1]") ==
        0.5);
}

TEST_CASE("what cannot be a probability is refused as one") {
  constexpr auto kProbs = R"({"input": "probs"})";
  CHECK_THROWS_WITH(
      score("perplexity", kProbs, "[[-0.5, -1]]", "[0]"),
      refusal("holds -0.5, expected 0 to 1", "a value out of range"));
  CHECK_THROWS_WITH(
      score("accuracy", kProbs, "[0.2, 3]", "[1, 1]"),
      refusal("holds 3, expected 0 to 1", "a value out of range"));
  CHECK(score("accuracy", kProbs, "[0, 1.000001]", "[0, 1]") == 1);
}

TEST_CASE("an absent class does not drag an average down") {
  for (const char* name : {"precision", "recall", "f1"}) {
    CAPTURE(name);
    CHECK(class_score(name, "{}", "[0, 1, 1]", "[0, 1, 1]") == 1);
  }
  CHECK(score("auroc", "{}", "[[1, 0, 0], [0, 1, 0]]", "[0, 1]") == 1);

  // Class 3 is predicted once, and is never the label: it has no recall.
  CHECK(class_score("recall", "{}", "[0, 1, 3]", "[0, 1, 1]") == 0.75);
  CHECK(class_score("precision", "{}", "[0, 1, 3]", "[0, 1, 1]") ==
        near(2.0 / 3));
}

TEST_CASE("an ignored class does not drag an average down") {
  const char* options = R"({"ignore_index": 0})";
  const char* predictions = "[2, 1, 0, 2]";
  const char* labels = "[0, 1, 1, 2]";
  CHECK(class_score("precision", options, predictions, labels) == 1);
  CHECK(class_score("recall", options, predictions, labels) == 0.75);
  CHECK(class_score("f1", options, predictions, labels) == near(5.0 / 6));
}

TEST_CASE("metrics take tokens, an empty batch, and no data at all") {
  CHECK(score("perplexity", "{}", "[[[0, 0, 0], [5, 5, 5]]]", "[[0, 2]]") ==
        near(3));

  for (const char* name : {"accuracy", "f1", "auroc"}) {
    CAPTURE(name);
    const auto metric = Registry().create<levin::Metric>(name);
    levin::Group alone;
    CHECK(std::isnan(number(metric->compute(alone))));
    metric->update({{"y", torch::arange(0, device())}},
                   {.output = torch::zeros({0, 3}, device())});
    metric->update({{"y", torch::arange(3, device())}},
                   {.output = torch::eye(3, device())});
    CHECK(number(metric->compute(alone)) == 1);

    metric->reset();
    CHECK(std::isnan(number(metric->compute(alone))));
  }
}

TEST_CASE("a metric says what is wrong with its input") {
  CHECK_THROWS_WITH(
      score("accuracy", "{}", "[[1, 2]]", "[2]"),
      refusal("holds the label 2, expected 0 to 1", "held a label"));
  CHECK_THROWS_WITH(score("f1", "{}", "[[1, 2]]", "[0.5]"),
                    refusal("holds fractions", "held a label"));
  CHECK_THROWS_WITH(score("auroc", "{}", "[[1, 2, 3]]", "[[0, 1]]"),
                    ContainsSubstring("Expected one label for each row"));
  CHECK_THROWS_WITH(score("accuracy", "{}", "[[1, 2, 3], [4, 5, 6]]",
                          "[[0, 1], [0, 1], [0, 1]]"),
                    ContainsSubstring("has the shape [2, 3] and the field"));
  CHECK_THROWS_WITH(score("accuracy", R"({"top_k": 3})", "[[1, 2]]", "[0]"),
                    ContainsSubstring("top_k is 3"));
  CHECK_THROWS_WITH(score("mean_squared_error", "{}", "[[1, 2]]", "[1]"),
                    ContainsSubstring("has the shape [1]"));
  CHECK_THROWS_WITH(score("recall", R"({"target_field": "z"})", "[1]", "[1]"),
                    ContainsSubstring(R"(no field "z")"));
  CHECK(score("mean_absolute_error", "{}", "[[1], [5]]", "[2, 2]") == 2);
}

TEST_CASE("average precision keeps large logits apart, and needs a positive") {
  CHECK(score("average_precision", "{}", "[50, 60, 70]", "[0, 1, 1]") == 1);
  CHECK(std::isnan(score("average_precision", "{}", "[1, 2]", "[0, 0]")));

  // The second label has no positive, and the first has a precision of 1/2.
  CHECK(score("average_precision", kMultilabel, "[[1, 0], [2, 0]]",
              "[[1, 0], [0, 0]]") == 0.5);
}

TEST_CASE("a score of NaN shows, unless its label is ignored") {
  const std::string name = GENERATE("average_precision", "calibration_error");
  constexpr auto kIgnoring = R"({"ignore_index": 9})";
  CHECK(std::isnan(score(name, kIgnoring, R"([2, 1, "nan"])", "[1, 0, 1]")));
  CHECK(score(name, kIgnoring, R"([2, 1, "nan"])", "[1, 0, 9]") ==
        score(name, "{}", "[2, 1]", "[1, 0]"));
  CHECK(score("auroc", R"({"task": "multilabel", "ignore_index": 9})",
              R"([[1, "nan"], [0, 1], [0, 0]])",
              "[[1, 9], [0, 1], [0, 0]]") == 1);
}

TEST_CASE("a multi-label task says what is wrong with its input") {
  CHECK_THROWS_WITH(
      score("f1", kMultilabel, "[[1, 2, 3]]", "[[0, 1, 2]]"),
      refusal("holds the label 2, expected 0 to 1", "neither 0, 1"));
  CHECK_THROWS_WITH(score("f1", kMultilabel, "[[1, 2]]", "[1]"),
                    ContainsSubstring("Expected the same shape"));
  CHECK_THROWS_WITH(
      score("f1", R"({"task": "multilabel", "input": "probs"})", "[[0.5, 2]]",
            "[[0, 1]]"),
      refusal("holds 2, expected 0 to 1", "a value out of range"));
  CHECK_THROWS_WITH(score("f1", R"({"task": "binary"})", "[[1, 2]]", "[1]"),
                    ContainsSubstring("Expected one label for each score"));
}

TEST_CASE("options that do not go together are refused at the start") {
  const auto make = [](std::string_view name, std::string_view options) {
    Registry().create<levin::Metric>(name, json(options));
  };
  CHECK_THROWS_WITH(make("accuracy", R"({"task": "multilabel", "top_k": 2})"),
                    ContainsSubstring("top_k: found 2, expected 1"));
  CHECK_THROWS_WITH(make("auroc", R"({"average": "micro"})"),
                    ContainsSubstring(R"(needs "task" to be "multilabel")"));
  CHECK_THROWS_WITH(make("calibration_error", kMultilabel),
                    ContainsSubstring("multilabel"));
  CHECK_THROWS_WITH(make("calibration_error", R"({"n_bins": 0})"),
                    ContainsSubstring("n_bins"));
}

TEST_CASE("the Trainer logs a metric by stage, without the padding") {
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{
        .loss = numbers("0"), .output = batch["x"], .mask = batch["x"].ne(0)};
  };
  const levin::TensorLoader loader(
      {{"x", numbers("[1, -1, 0, 1, 1]")}, {"y", numbers("[1, 1, 1, 0, 1]")}},
      {.batch_size = 3});
  const auto results = levin::Trainer(quiet(R"({"metrics": [
    {"name": "accuracy", "as": "hits"}, {"name": "confusion_matrix"},
    {"name": "recall", "stages": ["train"]}]})"))
                           .validate(model, loader);
  CHECK(results.at("val_hits") == 0.5);
  CHECK(results.at("val_confusion_matrix/0/1") == 1);
  CHECK(results.at("val_confusion_matrix/1/1") == 2);
  CHECK_FALSE(results.contains("val_recall"));
}

}  // namespace
}  // namespace testing
