#include "metrics/measuring.h"

namespace testing {
namespace {

TEST_CASE("R2 depends on neither the targets' scale nor their offset") {
  // The squares around the mean add up to 5, and the residuals' to 1.
  const Tensor targets = numbers("[1, 2, 3, 4]");
  const Tensor outputs = numbers("[1, 2, 3, 5]");
  const auto [scale, offset] =
      GENERATE(table<double, double>({{1, 0}, {1e-6, 0}, {1, 1e9}}));
  const Batch data = {{"x", (outputs * scale) + offset},
                      {"y", (targets * scale) + offset}};
  CHECK(number(measured("r2", {}, data, GENERATE(4, 2))) == near(0.8));
}

TEST_CASE("R2 of a constant target is 1 or 0, and of one sample is NaN") {
  constexpr auto kConstant = "[0.1, 0.1, 0.1, 0.1]";
  CHECK(score("r2", "{}", kConstant, kConstant, 3) == 1);
  CHECK(score("r2", "{}", "[0.1, 0.1, 0.1, 0.2]", kConstant, 3) == 0);
  CHECK(std::isnan(score("r2", "{}", "[1]", "[2]")));
  CHECK(std::isnan(score("r2", "{}", R"([1, "nan"])", "[2, 2]")));
}

TEST_CASE("R2 scores each column of the last dimension") {
  // The first column scores 0.8, and the second 1.
  CHECK(score("r2", "{}", "[[[1, 0], [2, 1]], [[3, 0], [5, 7]]]",
              "[[[1, 0], [2, 1]], [[3, 0], [4, 7]]]", 1) == near(0.9));
  CHECK(score("r2", "{}", "[[1], [2], [3], [5]]", "[1, 2, 3, 4]") == near(0.8));
  CHECK_THROWS_WITH(score("r2", "{}", "[[1, 2]]", "[1]"),
                    ContainsSubstring("has the shape [1]"));
}

}  // namespace
}  // namespace testing
