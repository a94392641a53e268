// How time and memory grow with the data, the steps and the parameters.
#include <fstream>

#include <malloc.h>

#include "studies.h"

namespace bench {
namespace {

/// A line of /proc/self/status, such as "VmRSS:".
double megabytes(const std::string& field) {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != field;) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

struct Size {
  int64_t samples = 12800;
  int64_t epochs = 1;
  int64_t width = 256;
};

struct Cost {
  double seconds;
  double peak_megabytes;  // above what the process held before
};

Cost cost_of(const Size& size) {
  ::malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // forgets the peak so far
  const double before = megabytes("VmRSS:");

  levin::Trainer trainer(
      logged_epoch().with("trainer.max_epochs", std::to_string(size.epochs)));
  const levin::TensorLoader loader(random_samples({size.samples, 784}),
                                   {.batch_size = 64, .shuffle = true});
  Classifier model(torch::nn::Sequential(torch::nn::Linear(784, size.width),
                                         torch::nn::ReLU(),
                                         torch::nn::Linear(size.width, 10)));
  const double seconds = seconds_of([&] { trainer.fit(model, loader); });
  return {seconds, megabytes("VmHWM:") - before};
}

void show_growth(std::string_view what, const Size& larger) {
  std::vector<double> time, memory;
  for (int round = 0; round < 5; ++round) {
    const Cost base = cost_of({});
    const Cost grown = cost_of(larger);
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
  cost_of({});
  show_growth("data", {.samples = 10 * Size().samples});
  show_growth("steps", {.epochs = 10});
  show_growth("parameters", {.width = 10 * Size().width});
  show_long_run();
  fmt::print("\n");
}

}  // namespace bench
