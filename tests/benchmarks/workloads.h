// The networks and the data. workload.py and torch_models.py have the same.
#pragma once

#include <numbers>

#include <levin/levin.h>

namespace bench {

namespace nn = torch::nn;

constexpr int64_t kSamples = 60'000;  // as in Fashion-MNIST's training set
constexpr int64_t kAxes = 3;          // of a state, and of an action

struct Workload {
  explicit Workload(const levin::Options& options)
      : model(options.get<std::string>("model")),
        batch_size(options.get<int64_t>("batch_size")),
        steps(options.get<int64_t>("steps", 0)),
        uses_bf16(options.get("bf16", false)),
        is_compiled(options.get("compile", false)),
        is_profiled(options.get("profile", false)),
        device(options.get("device", "cpu")),
        data(options.get<std::filesystem::path>("data")),
        exported(options.get("exported", "")) {}

  /// Returns `config` with the keys that every one of Levin's sides sets.
  levin::Options configure(const levin::Options& config) const {
    const auto eager =
        config.with("seed", "0")
            .with("callbacks", is_profiled ? R"([{"name": "profiler"}])" : "[]")
            .with("trainer.max_epochs", "-1")
            .with("trainer.enable_checkpointing", "false")
            .with("trainer.accelerator", device.str())
            .with("trainer.precision", uses_bf16 ? "bf16-mixed" : "32-true");
    return is_compiled ? eager.with("trainer.compile", "strict") : eager;
  }

  std::string model;
  int64_t batch_size;
  int64_t steps;  // in an epoch; the graph row takes all that its data gives
  bool uses_bf16;
  bool is_compiled;
  bool is_profiled;
  torch::Device device;
  std::filesystem::path data;
  std::string exported;  // the .pt2 file that has the model, if any
};

/// Rows of a time from 0 to 1 and a place from -1 to 1.
inline levin::Batch collocation_points() {
  const auto time = torch::rand({kSamples});
  const auto place = torch::empty({kSamples}).uniform_(-1, 1);
  return {{"x", torch::stack({time, place}, 1)}};
}

/// A replay buffer of random pushes on a point that should stay at the origin.
inline levin::Batch transitions() {
  const auto state = torch::empty({kSamples, kAxes}).uniform_(-1, 1);
  const auto action = torch::empty({kSamples, kAxes}).uniform_(-1, 1);
  return {{"state", state},
          {"action", action},
          {"reward", -state.square().sum(1, /*keepdim=*/true)},
          {"next_state", (0.9 * state) + (0.1 * action)}};
}

inline levin::Batch read_images(const Workload& workload) {
  auto x = levin::read_idx(workload.data / "train-images-idx3-ubyte.gz");
  if (workload.model == "tiny") {
    x = x.flatten(1).slice(1, 392, 456);
  } else if (workload.model == "cnn" || workload.model == "resnet18") {
    x = x.unsqueeze(1);
  } else if (workload.model != "transformer") {
    x = x.flatten(1);
  }
  const auto y = levin::read_idx(workload.data / "train-labels-idx1-ubyte.gz");
  return {{"x", x.to(torch::kFloat).div_(255)}, {"y", y.to(torch::kLong)}};
}

/// The whole data set, on the workload's device.
inline levin::Batch load_data(const Workload& workload) {
  levin::Batch on_host;
  if (workload.model == "pinn") {
    on_host = collocation_points();
  } else if (workload.model == "sac") {
    on_host = transitions();
  } else {
    on_host = read_images(workload);
  }

  levin::Batch on_device;
  for (const auto& [name, field] : on_host.fields()) {
    on_device.set(name, field.to(workload.device));
  }
  return on_device;
}

/// Calls `train` on an epoch of shuffled batches, for the sides without a
/// loader. A batch costs one gather for each field.
template <typename Train>
void for_each_batch(const Workload& workload, const levin::Batch& data,
                    const Train& train) {
  const auto order = torch::randperm(
      data.size(), torch::dtype(torch::kLong).device(workload.device));
  for (int64_t step = 0; step < workload.steps; ++step) {
    const auto rows =
        order.narrow(0, step * workload.batch_size, workload.batch_size);
    levin::Batch batch;
    for (const auto& [name, field] : data.fields()) {
      batch.set(name, field.index_select(0, rows));
    }
    train(batch);
  }
}

template <typename Activation = nn::ReLU, typename... Options>
nn::Sequential perceptron(const std::vector<int64_t>& widths,
                          const Options&... activation_options) {
  nn::Sequential layers;
  for (size_t i = 1; i < widths.size(); ++i) {
    if (i > 1) {
      layers->push_back(Activation(activation_options...));
    }
    layers->push_back(nn::Linear(widths[i - 1], widths[i]));
  }
  return layers;
}

inline nn::Sequential leaky_perceptron(const std::vector<int64_t>& widths) {
  return perceptron<nn::LeakyReLU>(widths,
                                   nn::LeakyReLUOptions().negative_slope(0.2));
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

inline nn::Sequential make_classifier(const Workload& workload) {
  if (!workload.exported.empty()) {
    return nn::Sequential(levin::Exported(workload.exported));
  }

  const std::string& name = workload.model;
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
  auto layers = leaky_perceptron({kNoise, 256, 512, 784});
  layers->push_back(nn::Sigmoid());
  return layers;
}

inline nn::Sequential make_critic() {
  return leaky_perceptron({784, 512, 256, 1});
}

/// The network of a row that has one loss and one optimizer, and that loss.
class SingleLoss : public nn::Module {
 public:
  explicit SingleLoss(const Workload& workload)
      : is_pinn_(workload.model == "pinn"),
        net_(register_module("net",
                             is_pinn_ ? perceptron<nn::Tanh>({2, 32, 32, 32, 1})
                                      : make_classifier(workload))) {}

  torch::Tensor loss(const levin::Batch& batch) {
    return is_pinn_ ? burgers_residual(batch["x"]).square().mean()
                    : nn::functional::cross_entropy(net_->forward(batch["x"]),
                                                    batch["y"]);
  }

 private:
  // The form of u meets the initial and boundary conditions, so the residual
  // is the only term of the loss.
  torch::Tensor burgers_residual(const torch::Tensor& inputs) {
    constexpr double kViscosity = 0.01 / std::numbers::pi;
    const auto points = inputs.detach().requires_grad_();
    const auto gradient = [&](const torch::Tensor& values) {
      return torch::autograd::grad({values.sum()}, {points}, {},
                                   /*retain_graph=*/true,
                                   /*create_graph=*/true)[0];
    };

    const auto t = points.select(1, 0);
    const auto x = points.select(1, 1);
    const auto u = (t * (1 - x.square()) * net_->forward(points).squeeze(1)) -
                   (std::numbers::pi * x).sin();
    const auto slopes = gradient(u);
    const auto u_t = slopes.select(1, 0);
    const auto u_x = slopes.select(1, 1);
    const auto u_xx = gradient(u_x).select(1, 1);
    return u_t + (u * u_x) - (kViscosity * u_xx);
  }

  bool is_pinn_;
  nn::Sequential net_;
};

void run_levin(const Workload& workload);
void run_libtorch(const Workload& workload);

}  // namespace bench
