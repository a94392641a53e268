// The tuned path against "tuned": false, and the compiled step against the
// eager one. It goes through a Stepper, which pays for entering a run on every
// step.
#include "../../support/sweep_models.h"
#include "studies.h"

namespace bench {
namespace {

using sweep::Shape;

class SweepSide {
 public:
  SweepSide(const Shape& shape, const levin::Options& config)
      : model_(shape.make()),
        stepper_(model_, config),
        varies_(shape.varies_batch_size) {}

  void train(const levin::Batch& batch, int64_t steps) {
    for (; steps > 0; --steps) {
      if (!varies_) {
        stepper_.step(batch);
        continue;
      }
      const int64_t rows = 1 + (++taken_ * 997 % batch.size());
      stepper_.step({{"x", batch["x"].slice(0, 0, rows)},
                     {"y", batch["y"].slice(0, 0, rows)}});
    }
  }

 private:
  Classifier model_;
  levin::Stepper stepper_;
  bool varies_;
  int64_t taken_ = 0;
};

/// The time with a key on, as a share of the time with it off.
double time_ratio(const std::string& key, const Shape& shape,
                  int64_t batch_size) {
  constexpr double kSecondsInTurn = 0.005;
  auto sizes = shape.sample;
  sizes.insert(sizes.begin(), batch_size);
  const auto batch = random_samples(sizes);

  SweepSide on(shape, levin::Options().with("trainer." + key, "true"));
  SweepSide off(shape, levin::Options().with("trainer." + key, "false"));

  // Both take equally many steps, so that they meet the same sizes in a turn.
  on.train(batch, 5);
  off.train(batch, 4);
  const double step_seconds = seconds_of([&] { off.train(batch, 1); });
  const auto steps = static_cast<int64_t>(kSecondsInTurn / step_seconds) + 1;

  return in_turns(
      step_seconds > 4 * kSecondsInTurn ? 7 : 21,
      [&] { on.train(batch, steps); }, [&] { off.train(batch, steps); },
      std::divides());
}

void show_sweep(const std::string& key) {
  constexpr std::array kBatchSizes = {1, 2, 7, 33, 255, 1000, 4096};
  std::vector<double> ratios;

  for (const int threads : {1, 2}) {
    torch::set_num_threads(threads);
    fmt::print("{:26}{:6}\n", fmt::format("{} on/off, {} thread", key, threads),
               fmt::join(kBatchSizes, ""));
    for (const auto& shape : sweep::shapes()) {
      fmt::print("  {:24}", shape.name);
      for (const int batch_size : kBatchSizes) {
        fmt::print("{:6.2f}",
                   ratios.emplace_back(time_ratio(key, shape, batch_size)));
      }
      fmt::print("\n");
    }
  }
  fmt::print(
      "median {:.2f}, worst {:.2f}, and {} of {} above 1.05\n\n",
      median(ratios), std::ranges::max(ratios),
      std::ranges::count_if(ratios, [](double ratio) { return ratio > 1.05; }),
      ratios.size());
}

}  // namespace

void study_sweep() {
  show_sweep("tuned");
  show_sweep("compile");
}

}  // namespace bench
