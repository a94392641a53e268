// Where the classes are, and what Step::mask does to that.
#include "metrics/measuring.h"

namespace testing {
namespace {

std::string with_class_dim(const std::string& name, int class_dim) {
  return c10::str(R"([{"name": ")", name, R"(", "options": {"class_dim": )",
                  class_dim, "}}]");
}

TEST_CASE("the class dimension is never guessed") {
  const Batch data = {{"x", torch::zeros({2, 3, 4, 5})},
                      {"y", torch::zeros({2, 4, 5})}};
  CHECK_THROWS_WITH(measured("iou", {}, data),
                    ContainsSubstring(R"(set "class_dim")"));
  CHECK_THROWS_WITH(measured("iou", json(R"({"class_dim": 2})"), data),
                    ContainsSubstring("with the classes in dimension 2"));
  CHECK_THROWS_WITH(measured("iou", json(R"({"class_dim": 4})"), data),
                    ContainsSubstring("the output has only 4 dimensions"));
  CHECK_THROWS_WITH(measured("iou", json(R"({"class_dim": -5})"), data),
                    ContainsSubstring(R"("class_dim" is -5)"));
  CHECK_THROWS_WITH(measured("iou", json(R"({"class_dim": 1})"),
                             {{"x", data["x"]}, {"y", data["x"]}}),
                    ContainsSubstring("not one-hot labels"));
}

TEST_CASE("one channel is a binary task, and labels may keep a channel") {
  constexpr auto kChannels = R"({"class_dim": 1})";
  constexpr auto kOne = "[[[[1, -1], [1, 1]]]]";
  CHECK(score("iou", kChannels, kOne, "[[[1, 1], [0, 1]]]") == 0.5);
  CHECK(score("iou", kChannels, kOne, "[[[[1, 1], [0, 1]]]]") == 0.5);
  CHECK(score("accuracy", kChannels, "[[[1, 0, 1], [0, 1, 0]]]",
              "[[[0, 1, 1]]]") == near(2.0 / 3));
}

TEST_CASE("class_dim counts the dimensions that the module returned") {
  // Clips of frames, as [B, T, C, H, W]. With equal sizes, a wrong dimension
  // would give a wrong value and no error.
  torch::manual_seed(0);
  const Tensor scores = torch::randn({4, 3, 3, 3, 3}, torch::kDouble);
  const Tensor labels = torch::randint(3, {4, 3, 3, 3}, torch::kLong);
  const Tensor mask =
      GENERATE(numbers("[1, 0, 1, 1]").gt(0),
               torch::arange(12).view({4, 3}).remainder(5).gt(0));
  const int class_dim = GENERATE(2, -3);
  CAPTURE(mask.dim(), class_dim);

  const Batch clips = {{"x", scores}, {"y", labels}, {"mask", mask}};
  const Tensor hits = scores.argmax(2).eq(labels).index({mask});
  CHECK(validated(with_class_dim("accuracy", class_dim), clips)
            .at("val_accuracy") ==
        near(number(hits.to(torch::kDouble).mean())));

  const Batch rows = {
      {"x", scores.movedim(2, -1).index({mask}).reshape({-1, 3})},
      {"y", labels.index({mask}).flatten()}};
  CHECK(validated(with_class_dim("auroc", class_dim), clips).at("val_auroc") ==
        near(number(measured("auroc", {}, rows))));
}

TEST_CASE("a mask that covers the classes is refused") {
  const Tensor all = torch::ones({3, 3, 3}, torch::kBool);
  CHECK_THROWS_WITH(
      validated(with_class_dim("iou", 1), {{"x", torch::zeros({3, 3, 3, 3})},
                                           {"y", torch::zeros({3, 3, 3})},
                                           {"mask", all}}),
      ContainsSubstring("Step::mask covers dimension 1"));
  CHECK_THROWS_WITH(
      validated(R"([{"name": "f1", "options": {"task": "multilabel"}}])",
                {{"x", torch::zeros({3, 3})},
                 {"y", torch::zeros({3, 3})},
                 {"mask", all[0]}}),
      ContainsSubstring(R"(the label that "ignore_index" names)"));
}

TEST_CASE("a multi-label task takes masked tokens and boolean labels") {
  const auto results = validated(
      R"([{"name": "recall", "options": {"task": "multilabel", "average": "none"}}])",
      {{"x", numbers("[[[1, -1], [1, 1], [-1, -1]]]")},
       {"y", torch::ones({1, 3, 2}, torch::kBool)},
       {"mask", numbers("[[1, 1, 0]]").gt(0)}});
  CHECK(results.at("val_recall/0") == 1);
  CHECK(results.at("val_recall/1") == 0.5);
}

}  // namespace
}  // namespace testing
