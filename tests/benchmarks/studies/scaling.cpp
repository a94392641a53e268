// How time and memory grow with the data, the steps and the parameters.
#include "cost.h"

namespace bench {
namespace {

struct Size {
  int64_t samples = 12800;
  int64_t epochs = 1;
  int64_t width = 256;
};

Cost cost_of_fit(const Size& size) {
  double seconds = 0;
  const Cost whole = cost_of([&] {
    levin::Trainer trainer(
        logged_epoch().with("trainer.max_epochs", std::to_string(size.epochs)));
    const levin::TensorLoader loader(random_samples({size.samples, 784}),
                                     {.batch_size = 64, .shuffle = true});
    Classifier model(torch::nn::Sequential(torch::nn::Linear(784, size.width),
                                           torch::nn::ReLU(),
                                           torch::nn::Linear(size.width, 10)));
    seconds = seconds_of([&] { trainer.fit(model, loader); });
  });
  return {seconds, whole.peak_megabytes};
}

void show_growth(std::string_view what, const Size& larger) {
  std::vector<double> time, memory;
  for (int round = 0; round < 5; ++round) {
    const Cost base = cost_of_fit({});
    const Cost grown = cost_of_fit(larger);
    time.push_back(grown.seconds / base.seconds);
    memory.push_back(grown.peak_megabytes / base.peak_megabytes);
  }
  fmt::print("  ten times the {:12}{:5.1f}x the time {:5.1f}x the memory\n",
             what, median(time), median(memory));
}

class WatchesMemory : public Classifier {
 public:
  using Classifier::Classifier;

  void on_train_epoch_end(levin::Run& run) override {
    if (run.global_step() == 100'000 || run.global_step() == 1'000'000) {
      fmt::print("  {:7} steps: {:.1f} MB resident\n", run.global_step(),
                 megabytes("VmRSS:"));
    }
  }
};

void show_long_run() {
  levin::Trainer trainer(logged_epoch().merged(levin::Options::parse(R"({
      "trainer": {"max_epochs": 100, "enable_checkpointing": true},
      "regularizers": [{"name": "l2", "weight": 0.001}],
      "metrics": [{"name": "accuracy"}]})")));
  WatchesMemory model(torch::nn::Sequential(torch::nn::Linear(4, 2)));
  trainer.fit(model, levin::TensorLoader(random_samples({80'000, 4}),
                                         {.batch_size = 8, .shuffle = true}));
}

}  // namespace

void study_scaling() {
  fmt::print("scaling\n");
  cost_of_fit({});
  show_growth("data", {.samples = 10 * Size().samples});
  show_growth("steps", {.epochs = 10});
  show_growth("parameters", {.width = 10 * Size().width});
  show_long_run();
  show_large_jobs();
}

}  // namespace bench
