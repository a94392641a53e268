#include "support/testing.h"

using namespace testing;

namespace {

Tensor drain(const levin::Loader& loader, const levin::Pass& pass = {}) {
  std::vector<Tensor> batches = {torch::zeros({0}, torch::kLong)};
  for (auto next = loader.open(pass); auto batch = next();) {
    batches.push_back((*batch)["x"]);
  }
  return torch::cat(batches);
}

levin::Dataset noisy_numbers() {
  return {.size = 23, .get = [](int64_t index, at::Generator& generator) {
            return Batch{{"x", torch::rand({}, generator) + index}};
          }};
}

struct TorchNumbers : torch::data::Dataset<TorchNumbers> {
  torch::data::Example<> get(size_t index) override {
    return {torch::tensor(static_cast<int64_t>(index)), torch::tensor(0)};
  }
  std::optional<size_t> size() const override { return 10; }
};

}  // namespace

TEST_CASE(
    "a shuffle follows from the seed and the epoch, and draws nothing global") {
  const auto all = torch::arange(50);
  const levin::TensorLoader loader({{"x", all}},
                                   {.batch_size = 8, .shuffle = true});

  torch::manual_seed(3);
  const auto untouched = torch::rand({1});
  torch::manual_seed(3);
  const auto order = drain(loader, {.seed = 1, .epoch = 2});
  CHECK(torch::rand({1}).equal(untouched));

  CHECK(std::get<0>(order.sort()).equal(all));
  CHECK(order.equal(drain(loader, {.seed = 1, .epoch = 2})));
  CHECK_FALSE(order.equal(drain(loader, {.seed = 1, .epoch = 3})));
  CHECK_FALSE(order.equal(drain(loader, {.seed = 2, .epoch = 2})));
  CHECK(drain(loader, {.seed = 1, .epoch = 2, .first_batch = 2})
            .equal(order.slice(0, 16)));
  CHECK(drain(loader, {.allow_shuffle = false}).equal(all));
}

TEST_CASE("the last batch is short, or dropped on request") {
  CHECK(levin::TensorLoader({{"x", torch::arange(10)}}, {.batch_size = 4})
            .size() == 3);
  const levin::TensorLoader dropping({{"x", torch::arange(10)}},
                                     {.batch_size = 4, .drop_last = true});
  CHECK(drain(dropping).equal(torch::arange(8)));
}

TEST_CASE("a loader refuses fields that do not line up") {
  CHECK_THROWS_WITH(levin::TensorLoader({{"x", torch::zeros({5, 2})},
                                         {"y", torch::zeros({4})}}),
                    "TensorLoader: the field \"y\" has 4 rows, expected 5 like "
                    "the field \"x\"");
  CHECK_THROWS_WITH(loader_of("[1]", 0),
                    "batch_size: expected at least 1, found 0");
}

TEST_CASE("order and randomness do not depend on the number of workers") {
  const auto with_workers = [](int workers, int64_t epoch) {
    const levin::DatasetLoader loader(
        noisy_numbers(),
        {.batch_size = 4, .shuffle = true, .num_workers = workers});
    return drain(loader, {.seed = 5, .epoch = epoch});
  };
  const auto alone = with_workers(0, 0);
  CHECK(std::get<0>(alone.floor().sort()).equal(torch::arange(23.0)));
  CHECK(alone.equal(with_workers(1, 0)));
  CHECK(alone.equal(with_workers(3, 0)));
  CHECK_FALSE(
      std::get<0>(alone.sort()).equal(std::get<0>(with_workers(3, 1).sort())));
}

TEST_CASE("a worker's exception reaches the caller when its batch is due") {
  const levin::Dataset faulty{
      .size = 100, .get = [](int64_t index, at::Generator&) {
        return index == 5 ? throw std::out_of_range("sample 5")
                          : Batch{{"x", torch::tensor(index)}};
      }};
  const levin::DatasetLoader loader(faulty,
                                    {.batch_size = 4, .num_workers = 2});
  const auto next = loader.open({});
  CHECK((*next())["x"].equal(torch::arange(4)));
  CHECK_THROWS_AS(next(), std::out_of_range);
}

TEST_CASE(
    "a torch::data loader shuffles by the seed and can be left in mid-pass") {
  const auto options =
      torch::data::DataLoaderOptions(3).workers(GENERATE(0, 2));
  const auto loader = levin::from_torch_loader(torch::data::make_data_loader(
      TorchNumbers().map(torch::data::transforms::Stack<>()), options));

  const auto order = drain(loader, {.seed = 1});
  CHECK(std::get<0>(order.sort()).equal(torch::arange(10)));
  CHECK(loader.open({})().has_value());
  CHECK(drain(loader, {.seed = 1, .first_batch = 2}).equal(order.slice(0, 6)));
  CHECK_FALSE(drain(loader, {.seed = 1, .epoch = 1}).equal(order));
}

TEST_CASE("a split is seeded, disjoint and complete") {
  const auto parts = levin::random_split(10, {0.7, 0.3}, 4);
  CHECK(parts[0].numel() == 7);
  CHECK(std::get<0>(torch::cat(parts).sort()).equal(torch::arange(10)));
  CHECK(parts[1].equal(levin::random_split(10, {0.7, 0.3}, 4)[1]));
  CHECK_FALSE(parts[0].equal(levin::random_split(10, {0.7, 0.3}, 5)[0]));
  CHECK_THROWS_WITH(levin::random_split(10, {0.7, 0.7}, 4),
                    ContainsSubstring("sum to 1"));
}
