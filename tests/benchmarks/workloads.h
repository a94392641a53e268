// The models and the data. workloads.py has the same ones.
#pragma once

#include <levin/levin.h>

namespace bench {

namespace nn = torch::nn;

struct Workload {
  explicit Workload(const levin::Options& options)
      : model(options.get<std::string>("model")),
        batch_size(options.get<int64_t>("batch_size")),
        steps(options.get<int64_t>("steps")),
        uses_bf16(options.get("bf16", false)),
        data(options.get<std::filesystem::path>("data")) {}

  std::string model;
  int64_t batch_size;
  int64_t steps;  // in an epoch
  bool uses_bf16;
  std::filesystem::path data;
};

inline levin::Batch load_data(const Workload& workload) {
  auto x = levin::read_idx(workload.data / "train-images-idx3-ubyte.gz");
  if (workload.model == "tiny") {
    x = x.flatten(1).slice(1, 392, 456);
  } else if (workload.model == "cnn") {
    x = x.unsqueeze(1);
  } else if (workload.model != "transformer") {
    x = x.flatten(1);
  }
  const auto y = levin::read_idx(workload.data / "train-labels-idx1-ubyte.gz");
  return {{"x", x.to(torch::kFloat).div_(255)}, {"y", y.to(torch::kLong)}};
}

inline nn::Sequential perceptron(const std::vector<int64_t>& widths,
                                 bool is_leaky = false) {
  nn::Sequential layers;
  for (size_t i = 1; i < widths.size(); ++i) {
    if (i > 1 && is_leaky) {
      layers->push_back(
          nn::LeakyReLU(nn::LeakyReLUOptions().negative_slope(0.2)));
    } else if (i > 1) {
      layers->push_back(nn::ReLU());
    }
    layers->push_back(nn::Linear(widths[i - 1], widths[i]));
  }
  return layers;
}

inline nn::Sequential convolutional() {
  nn::Sequential layers;
  for (const auto& [in, out] : {std::pair(1, 16), std::pair(16, 32)}) {
    layers->push_back(nn::Conv2d(nn::Conv2dOptions(in, out, 3).padding(1)));
    layers->push_back(nn::ReLU());
    layers->push_back(nn::MaxPool2d(2));
  }
  layers->push_back(nn::Flatten());
  layers->push_back(nn::Linear(32 * 7 * 7, 10));
  return layers;
}

/// Reads an image as a sequence of 28 rows.
class RowTransformer : public nn::Module {
 public:
  torch::Tensor forward(const torch::Tensor& images) {
    const auto tokens = embed_(images.transpose(0, 1)) + position_;
    return head_(second_(first_(tokens)).mean(0));
  }

 private:
  static nn::TransformerEncoderLayer layer() {
    return nn::TransformerEncoderLayer(
        nn::TransformerEncoderLayerOptions(128, 4).dim_feedforward(512));
  }

  nn::Linear embed_ = register_module("embed", nn::Linear(28, 128));
  torch::Tensor position_ =
      register_parameter("position", torch::zeros({28, 1, 128}));
  nn::TransformerEncoderLayer first_ = register_module("first", layer());
  nn::TransformerEncoderLayer second_ = register_module("second", layer());
  nn::Linear head_ = register_module("head", nn::Linear(128, 10));
};

inline nn::Sequential make_classifier(const std::string& name) {
  if (name == "cnn") {
    return convolutional();
  }
  if (name == "transformer") {
    return nn::Sequential(std::make_shared<RowTransformer>());
  }
  const std::map<std::string, std::vector<int64_t>> widths = {
      {"tiny", {64, 64, 64, 10}},
      {"mlp", {784, 256, 128, 10}},
      {"wide", {784, 1024, 1024, 10}}};
  return perceptron(widths.at(name));
}

constexpr int64_t kNoise = 64;

inline nn::Sequential make_generator() {
  auto layers = perceptron({kNoise, 256, 512, 784}, /*is_leaky=*/true);
  layers->push_back(nn::Sigmoid());
  return layers;
}

inline nn::Sequential make_critic() {
  return perceptron({784, 512, 256, 1}, /*is_leaky=*/true);
}

void run_levin(const Workload& workload);
void run_libtorch(const Workload& workload);

}  // namespace bench
