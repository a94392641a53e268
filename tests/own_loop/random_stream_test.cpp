#include <future>

#include "compile/twins.h"

using namespace testing;

namespace {

/// One draw of each kind, from the thread's generators.
Tensor draws() {
  const auto options = torch::device(device());
  const Tensor ones = torch::ones({300}, options);
  return torch::cat(
      {torch::rand({3}).to(device()), torch::randn({20}, options),
       torch::randint(9, {3}, options), torch::randperm(5, options),
       torch::rand_like(ones), torch::randn_like(ones),
       torch::dropout(ones, 0.5, true),
       std::get<0>(torch::native_dropout(ones, 0.5, true)), ones.multinomial(2),
       (ones / 2).bernoulli(), torch::poisson(ones), at::normal(ones, 2.0),
       ones.clone().exponential_(), torch::rrelu(-ones, 0.1, 0.9, true),
       torch::_standard_gamma(ones)});
}

Step with_noise(Probe& model, const Batch& batch) {
  const Tensor x = model.dropout(batch["x"] + torch::randn_like(batch["x"]));
  return model.classify({{"x", x}, {"y", batch["y"]}});
}

void take_random_steps(levin::Stepper& stepper, int count) {
  for (int i = 0; i < count; ++i) {
    stepper.step({{"x", torch::randn({6, 4})}, {"y", torch::randint(3, {6})}});
  }
}

Tensor train_agent(uint64_t seed, const Options& config) {
  const levin::RandomStream stream(seed);
  Probe model;
  model.step = with_noise;
  levin::Stepper stepper(model, config);
  take_random_steps(stepper, 40);
  return model.head->weight;
}

Options unseeded() {
  return quiet(R"({"seed": null})");
}

}  // namespace

TEST_CASE(
    "a stream gives the numbers of manual_seed, and leaves LibTorch's "
    "generators alone") {
  Scalar model;
  const auto seed_all = [&] { levin::Stepper(model, quiet(R"({"seed": 5})")); };
  seed_all();
  const Tensor expected = draws();

  seed_all();
  {
    const levin::RandomStream stream(5);
    CHECK(gap(draws(), expected) == 0);
    CHECK(gap(draws(), expected) > 0);
    seed_all();
    CHECK(gap(draws(), expected) == 0);
  }
  CHECK(gap(draws(), expected) == 0);
}

TEST_CASE("Steppers on several threads each repeat to the bit") {
  const Options config =
      on_cpu(unseeded()).with("trainer.compile", GENERATE("false", "strict"));
  const CapturedErrors errors;

  std::vector<std::future<Tensor>> agents;
  agents.reserve(3);
  for (uint64_t seed = 0; seed < 3; ++seed) {
    agents.push_back(
        std::async(std::launch::async, train_agent, seed, config.merged({})));
  }
  // The rest of the program draws too.
  while (agents.back().wait_for(std::chrono::milliseconds(1)) !=
         std::future_status::ready) {
    torch::rand({1});
  }

  std::vector<Tensor> weights;
  for (uint64_t seed = 0; seed < 3; ++seed) {
    weights.push_back(agents[seed].get());
    CHECK(gap(weights.back(), train_agent(seed, on_cpu(unseeded()))) == 0);
  }
  CHECK(gap(weights[0], weights[1]) > 0.01);
  CHECK(errors.text().empty());
}

TEST_CASE("a compiled step draws from the stream") {
  CHECK(gap(train_agent(1, unseeded().with("trainer.compile", "strict")),
            train_agent(1, unseeded())) == 0);
}

TEST_CASE("a run keeps its stream, and a checkpoint holds it") {
  const TempDir folder;
  const auto start = [](Probe& model, uint64_t seed) {
    const levin::RandomStream stream(seed);
    model.step = with_noise;
    return levin::Stepper(model, unseeded());
  };

  Probe first;
  levin::Stepper before = start(first, 1);
  before.step(batch_for(0));
  before.save(folder / "a.ckpt");
  before.step(batch_for(1));

  torch::manual_seed(3);
  Probe second;
  const Tensor shared_state = at::detail::getDefaultCPUGenerator().get_state();
  levin::Stepper after = start(second, 2);
  after.load(folder / "a.ckpt");
  std::thread([&] { after.step(batch_for(1)); }).join();

  CHECK(weight_gap(first, second) == 0);
  CHECK(at::detail::getDefaultCPUGenerator().get_state().equal(shared_state));
}

TEST_CASE("streams may end in any order") {
  torch::manual_seed(2);
  const Tensor expected = torch::rand({3});

  auto stream = std::make_unique<levin::RandomStream>(1);
  stream = std::make_unique<levin::RandomStream>(2);
  CHECK(torch::rand({3}).equal(expected));

  stream.reset();
  torch::manual_seed(2);
  CHECK(torch::rand({3}).equal(expected));
}
