// The tuned path against "tuned": false, on shapes that nobody tuned for. It
// goes through a Stepper, which pays for entering the tuned path on every step.
#include "studies.h"

namespace bench {
namespace {

namespace nn = torch::nn;

struct Shape {
  std::string name;
  std::vector<int64_t> sample;
  std::function<nn::Sequential()> make;
  bool varies_batch_size = false;
};

Shape dense(int64_t in, int64_t hidden, int64_t out) {
  return {fmt::format("dense {}-{}-{}", in, hidden, out), {in}, [=] {
            return nn::Sequential(nn::Linear(in, hidden), nn::Tanh(),
                                  nn::Linear(hidden, out));
          }};
}

Shape convolution(const std::string& name, std::vector<int64_t> sample,
                  const nn::Conv2dOptions& options) {
  return {name, std::move(sample), [=] {
            const int64_t channels = options.out_channels();
            return nn::Sequential(nn::Conv2d(options),
                                  nn::BatchNorm2d(channels), nn::ReLU(),
                                  nn::MaxPool2d(2), nn::Conv2d(channels, 6, 1),
                                  nn::AdaptiveAvgPool2d(1), nn::Flatten());
          }};
}

class Attention : public nn::Module {
 public:
  torch::Tensor forward(const torch::Tensor& tokens) {
    return layer_(tokens.transpose(0, 1)).mean(0);
  }

 private:
  nn::TransformerEncoderLayer layer_ = register_module(
      "layer",
      nn::TransformerEncoderLayer(
          nn::TransformerEncoderLayerOptions(30, 3).dim_feedforward(50)));
};

std::vector<Shape> shapes() {
  Shape varying = dense(131, 257, 11);
  varying.name = "a new size each step";
  varying.varies_batch_size = true;
  return {dense(3, 7, 2),
          dense(33, 65, 17),
          dense(257, 513, 31),
          dense(2001, 5, 3),
          dense(5, 1023, 5),
          varying,
          convolution("conv 1x15x15 to 5", {1, 15, 15}, {1, 5, 3}),
          convolution("conv 3x17x9 to 17", {3, 17, 9}, {3, 17, 5}),
          convolution("conv 3x9x11 to 16", {3, 9, 11}, {3, 16, 3}),
          convolution("conv 33x5x5 to 35", {33, 5, 5}, {33, 35, 3}),
          convolution("depthwise 19x7x7", {19, 7, 7},
                      nn::Conv2dOptions(19, 19, 3).groups(19)),
          {"attention 7x30", {7, 30}, [] {
             return nn::Sequential(std::make_shared<Attention>());
           }}};
}

class SweepSide {
 public:
  SweepSide(const Shape& shape, bool is_tuned)
      : model_(shape.make()),
        stepper_(model_, levin::Options().with("trainer.tuned",
                                               is_tuned ? "true" : "false")),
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

/// The tuned path's time, as a share of the stock path's.
double time_ratio(const Shape& shape, int64_t batch_size) {
  constexpr double kSecondsInTurn = 0.005;
  auto sizes = shape.sample;
  sizes.insert(sizes.begin(), batch_size);
  const auto batch = random_samples(sizes);

  SweepSide tuned(shape, true);
  SweepSide stock(shape, false);
  tuned.train(batch, 2);
  stock.train(batch, 2);
  const double step_seconds = seconds_of([&] { stock.train(batch, 1); });
  const auto steps = static_cast<int64_t>(kSecondsInTurn / step_seconds) + 1;

  return in_turns(
      step_seconds > 4 * kSecondsInTurn ? 7 : 21,
      [&] { tuned.train(batch, steps); }, [&] { stock.train(batch, steps); },
      std::divides());
}

}  // namespace

void study_sweep() {
  constexpr std::array kBatchSizes = {1, 2, 7, 33, 255, 1000, 4096};
  std::vector<double> ratios;

  for (const int threads : {1, 2}) {
    torch::set_num_threads(threads);
    fmt::print("{:24}{:6}\n", fmt::format("tuned/stock, {} thread", threads),
               fmt::join(kBatchSizes, ""));
    for (const auto& shape : shapes()) {
      fmt::print("  {:22}", shape.name);
      for (const int batch_size : kBatchSizes) {
        fmt::print("{:6.2f}",
                   ratios.emplace_back(time_ratio(shape, batch_size)));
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

}  // namespace bench
