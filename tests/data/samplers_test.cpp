#include "support/testing.h"

using namespace testing;

namespace {

/// The sample numbers of each batch.
std::vector<Tensor> drawn_batches(const levin::LoaderOptions& options,
                                  const levin::Pass& pass = {}) {
  const levin::TensorLoader loader(
      {{"index", torch::arange(options.sampler->samples)}}, options);
  std::vector<Tensor> batches;
  for (auto next = loader.open(pass); const auto batch = next();) {
    batches.push_back((*batch)["index"]);
  }
  CHECK(std::ssize(batches) == *loader.size() - pass.first_batch);
  return batches;
}

}  // namespace

TEST_CASE("a weighted sampler draws in proportion to the weights") {
  const auto sampler = levin::weighted_sampler(numbers("[0, 1, 3, 0, 6, 0]"),
                                               {.num_samples = 40'000});
  const Tensor counts =
      torch::cat(drawn_batches({.batch_size = 999, .sampler = sampler}))
          .bincount({}, 6);
  CHECK(gap(counts / 40'000, numbers("[0, 0.1, 0.3, 0, 0.6, 0]")) < 0.01);
  CHECK(counts.count_nonzero().item<int64_t>() == 3);

  const auto once = levin::weighted_sampler(
      numbers("[0, 1, 3, 9]"), {.num_samples = 3, .replacement = false});
  CHECK(gap(std::get<0>(
                drawn_batches({.batch_size = 3, .sampler = once})[0].sort()),
            numbers("[1, 2, 3]")) == 0);
  CHECK(gap(levin::balanced_weights(torch::tensor({7, -1, 7, 7, 7})),
            numbers("[0.25, 1, 0.25, 0.25, 0.25]")) == 0);

  CHECK_THROWS_WITH(levin::weighted_sampler(numbers("[1, -2]")),
                    ContainsSubstring("sample 1 has the weight -2"));
  CHECK_THROWS_WITH(
      levin::TensorLoader({{"x", torch::ones({5})}}, {.sampler = sampler}),
      ContainsSubstring("is for 6 samples, but the data set has 5"));
  CHECK_THROWS_WITH(
      drawn_batches({.sampler = sampler}, {.allow_shuffle = false}),
      ContainsSubstring("predict"));
}

TEST_CASE(
    "a bucket sampler takes each sample once, among others of its length") {
  const Tensor lengths = torch::randperm(403);
  const auto batches = drawn_batches(
      {.batch_size = 4, .sampler = levin::bucket_sampler(lengths, 100)});
  CHECK(std::get<0>(torch::cat(batches).sort()).equal(torch::arange(403)));
  CHECK(batches.back().numel() == 3);

  // Only the three samples of the short batch can leave gaps.
  const Tensor full =
      lengths.index({torch::stack(at::ArrayRef(batches).slice(0, 100))});
  CHECK((full.amax(1) - full.amin(1) - 3).sum().item<int64_t>() <= 3);
  CHECK((full.amax(1).diff() < 0).sum().item<int64_t>() > 20);
}

TEST_CASE("a sampler's batches depend on neither ranks nor a resume") {
  const Tensor values = torch::arange(23) % 5;
  const levin::LoaderOptions options{
      .batch_size = 5,
      .sampler = GENERATE_REF(levin::weighted_sampler(values),
                              levin::bucket_sampler(values, 2))};

  const auto whole = drawn_batches(options, {.seed = 3});
  const auto left = drawn_batches(
      options, {.seed = 3, .first_batch = 2, .rank = 0, .world_size = 2});
  const auto right = drawn_batches(
      options, {.seed = 3, .first_batch = 2, .rank = 1, .world_size = 2});
  for (size_t i = 0; i < left.size(); ++i) {
    CHECK(torch::cat({left[i], right[i]}).equal(whole[i + 2]));
  }
  CHECK(!torch::cat(whole).equal(
      torch::cat(drawn_batches(options, {.seed = 3, .epoch = 1}))));
  CHECK(torch::cat(drawn_batches(options, {.allow_shuffle = false}))
            .equal(torch::arange(23)));
}

TEST_CASE("pad_collate pads the listed fields, and gives the mask") {
  const std::vector<Batch> samples = {
      {{"x", numbers("[[1, 2], [3, 4], [5, 6]]")},
       {"y", numbers("[1, 2, 3]")},
       {"id", numbers("7")}},
      {{"x", numbers("[[7, 8]]")},
       {"y", numbers("[4]")},
       {"id", numbers("8")}}};
  const Batch batch = levin::pad_collate(
      {.fields = {{"x", 0}, {"y", -100}}, .multiple = 2})(samples);
  CHECK(gap(batch["x"], numbers("[[[1, 2], [3, 4], [5, 6], [0, 0]], [[7, 8], "
                                "[0, 0], [0, 0], [0, 0]]]")) == 0);
  CHECK(gap(batch["y"], numbers("[[1, 2, 3, -100], [4, -100, -100, -100]]")) ==
        0);
  CHECK(batch["mask"].equal(numbers("[[1, 1, 1, 0], [1, 0, 0, 0]]") > 0));
  CHECK(gap(batch["id"], numbers("[7, 8]")) == 0);

  CHECK_THROWS_WITH(levin::pad_collate({.fields = {{"x", 0}}})(samples),
                    ContainsSubstring(R"(the field "y" is float64[3])"));
}
