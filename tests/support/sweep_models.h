// Networks in shapes that nobody tuned for. Each scores at least two classes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include <torch/torch.h>

namespace sweep {

namespace nn = torch::nn;

struct Shape {
  std::string name;
  std::vector<int64_t> sample;
  std::function<nn::Sequential()> make;
  bool varies_batch_size = false;
};

inline Shape dense(int64_t in, int64_t hidden, int64_t out) {
  return {c10::str("dense ", in, "-", hidden, "-", out), {in}, [=] {
            return nn::Sequential(nn::Linear(in, hidden), nn::Tanh(),
                                  nn::Linear(hidden, out));
          }};
}

inline Shape convolution(const std::string& name, std::vector<int64_t> sample,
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

inline std::vector<Shape> shapes() {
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

}  // namespace sweep
