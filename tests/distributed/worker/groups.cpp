#include <torch/csrc/distributed/c10d/FileStore.hpp>
#include <torch/csrc/distributed/c10d/FlightRecorder.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>
#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "collective_counter.h"
#include "scenarios.h"

namespace worker {
namespace {

/// Two layers, which call `between` when backward is past the upper one.
class TwoLayers : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    const auto hidden = lower_(batch["x"]);
    hidden.register_hook([this](const Tensor&) { between(); });
    for (int i = 0; i < 10; ++i) {
      log("value_" + std::to_string(i), i);
    }
    return {.loss = upper_(hidden).mean()};
  }

  std::function<void()> between = [] {};

 private:
  nn::Linear lower_ = register_module("lower", nn::Linear(4, 4));
  nn::Linear upper_ = register_module("upper", nn::Linear(4, 1));
};

class WithKeptOptimizer : public TwoLayers {
 public:
  std::vector<levin::Optimizer> configure_optimizers() override {
    return {kept};
  }

  levin::Optimizer kept{Options::parse(R"({"name": "adam"})"),
                        named_parameters()};
};

}  // namespace

StateDict count_collectives(Trainer& trainer) {
  const auto counter = std::make_shared<CollectiveCounter>(trainer.group());
  StateDict seen;
  TwoLayers model;
  model.between = [&] { seen.set_integer("in_backward", counter->calls); };
  levin::Stepper stepper(model, trainer.config(), {}, levin::Group(counter));

  for (const char* batch : {"first_batch", "second_batch"}) {
    counter->calls = 0;
    stepper.step({{"x", torch::randn({3, 4})}});
    seen.set_integer(batch, counter->calls);
  }
  counter->calls = 0;
  stepper.end_epoch();
  seen.set_integer("epoch_end", counter->calls);
  return seen;
}

StateDict keep_optimizer(Trainer& trainer) {
  WithKeptOptimizer model;
  const auto step_in = [&](const levin::Group& group) {
    levin::Stepper(model, trainer.config(), {}, group)
        .step({{"x", torch::randn({3, 4})}});
  };
  step_in(trainer.group());
  step_in(trainer.group());

  StateDict seen;
  model.kept.save(seen);
  try {
    step_in(levin::Group());
  } catch (const levin::Error& error) {
    seen.set_text("error", error.what());
  }
  return seen;
}

StateDict read_flight_recorder(Trainer& trainer) {
  trainer.group().barrier();
  StateDict seen;
  seen.set_text("notes", c10d::dump_fr_trace_json(/*includeCollectives=*/true,
                                                  /*onlyActive=*/false));
  seen.set_integer("is_size_set",
                   std::getenv("TORCH_FR_BUFFER_SIZE") != nullptr ? 1 : 0);
  return seen;
}

StateDict use_group(Trainer& trainer) {
  const levin::Group& group = trainer.group();
  const int rank = group.rank();
  StateDict seen;

  const auto mean = torch::tensor({1.0 + rank});
  group.all_reduce(mean, levin::Reduction::kMean);
  if (const auto ends = group.subgroup({0, group.size() - 1})) {
    const auto sum = torch::tensor({1.0 + rank});
    ends->all_reduce(sum);
    seen.set("sum_of_ends", sum);
  }
  seen.set("mean", mean);

  const auto grid = torch::arange(4).view({2, 2}) * (1 + rank);
  group.all_reduce(grid.select(1, 0), levin::Reduction::kMax);
  group.broadcast(grid.select(1, 1), /*root=*/1);
  seen.set("grid", grid);

  std::string texts;
  for (const auto& text : group.all_gather(
           std::string(size_t{3000} * rank, static_cast<char>('a' + rank)))) {
    texts += text + ",";
  }
  seen.set_text("texts", texts);

  auto parts = group.all_gather(rank == 1 ? Tensor() : torch::arange(rank + 1));
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  seen.set("ranges", torch::cat(parts));
  return seen;
}

levin::Group connect_own_group(const Options& options) {
  using Gloo = c10d::ProcessGroupGloo;
  const int rank = options.get<int>("rank");
  const int size = options.get<int>("size");
  const auto store = c10::make_intrusive<c10d::FileStore>(
      options.get<std::string>("file"), size);

  const auto settings = Gloo::Options::create(std::chrono::minutes(2));
  settings->devices = {Gloo::createDeviceForHostname("127.0.0.1")};
  const c10::intrusive_ptr<c10d::Backend> backend =
      c10::make_intrusive<Gloo>(store, rank, size, settings);
  if (options.get("was_wrapped_before", false)) {
    levin::from_c10d(backend, store).barrier();
  }
  if (options.get("is_bare", false)) {
    return levin::from_c10d(backend, store);
  }

  const auto process_group =
      c10::make_intrusive<c10d::ProcessGroup>(store, rank, size);
  process_group->setBackend(at::kCPU, c10d::ProcessGroup::GLOO, backend);
  return levin::from_c10d(process_group);
}

}  // namespace worker
