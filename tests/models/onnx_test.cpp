// tests/peers/onnx_runtime has ONNX Runtime run the files that these tests
// write.
#include "exports.h"

using namespace testing;

namespace {

/// A module whose forward() is any function of a tensor.
struct Formula : torch::nn::Module {
  explicit Formula(std::function<Tensor(const Tensor&)> function)
      : forward(std::move(function)) {}

  std::function<Tensor(const Tensor&)> forward;
};

struct EncoderImpl : torch::nn::Module {
  std::tuple<Tensor, std::vector<Tensor>> forward(const Tensor& tokens,
                                                  const Tensor& padding) {
    const Tensor hidden =
        layer(embedding(tokens).transpose(0, 1), Tensor(), padding);
    const auto [sequence, state] =
        lstm(hidden * torch::tensor({1.0, 2.0, 3.0, 4.0}));
    return {sequence.mean(0),
            {std::get<1>(state)[0], std::get<0>(rnn(hidden))[-1]}};
  }

  torch::nn::Embedding embedding =
      register_module("embedding", torch::nn::Embedding(9, 4));
  torch::nn::TransformerEncoderLayer layer =
      register_module("layer", torch::nn::TransformerEncoderLayer(4, 2));
  torch::nn::LSTM lstm = register_module("lstm", torch::nn::LSTM(4, 3));
  torch::nn::RNN rnn = register_module("rnn", torch::nn::RNN(4, 2));
};
TORCH_MODULE(Encoder);

/// Writes the file, and what LibTorch computes for other batch sizes.
template <typename Model, typename Forward>
void write_case(const std::string& name, Model& model,
                const std::vector<Tensor>& example, const Forward& forward,
                const std::vector<int64_t>& sizes = {1, 4, 9}) {
  CAPTURE(name);
  const TempDir scratch;
  const char* kept = std::getenv("LEVIN_SAMPLE_DIR");
  const fs::path folder = kept != nullptr ? kept : scratch.path();

  const StateDict before = state_of(*model);
  levin::export_onnx(model, example, folder / (name + ".onnx"),
                     {.dynamic_batch = sizes.size() > 1});
  CHECK(model->is_training());
  check_close(state_of(*model), before, 0);

  model->eval();
  StateDict samples;
  for (const int64_t size : sizes) {
    std::vector<Tensor> inputs = with_rows(example, size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i] = inputs[i].is_floating_point() ? torch::randn_like(inputs[i])
                                                : inputs[i];
      samples.set(c10::str(size, "/input/", i), inputs[i]);
    }
    Batch outputs;
    levin::detail::add_named_outputs("output", forward(inputs), outputs);
    samples.insert(c10::str(size, "/output/"), as_state(outputs));
  }
  levin::detail::write_safetensors(folder / (name + ".safetensors"),
                                   {.tensors = samples, .metadata = {}});
}

void write_export(const std::string& name, const std::vector<Tensor>& example,
                  const std::vector<int64_t>& sizes = {1, 4, 9}) {
  Exported net(export_file(name));
  write_case(
      name, net, example, [&](const auto& inputs) { return net->call(inputs); },
      sizes);
}

/// That of LibTorch 2.10 does.
bool instance_norm_writes_in_eval_mode() {
  const Tensor mean = torch::zeros(1);
  const int64_t version = mean._version();
  torch::instance_norm(torch::ones({1, 1, 2}), {}, {}, mean, torch::ones(1),
                       /*use_input_stats=*/false, 0.1, 1e-5,
                       /*cudnn_enabled=*/false);
  return mean._version() != version;
}

}  // namespace

TEST_CASE("modules are written for ONNX Runtime, and stay as they were") {
  torch::manual_seed(0);
  const auto images = inputs_in(from_pytorch("convnet"));
  if (instance_norm_writes_in_eval_mode()) {
    CHECK_THROWS_WITH(write_export("convnet.pt2", images),
                      ContainsSubstring("keeps no state"));
  } else {
    write_export("convnet.pt2", images);
  }
  for (const std::string name : {"language", "recurrent", "siamese"}) {
    write_export(name + ".pt2", inputs_in(from_pytorch(name)));
  }
  write_export("zoo.pt2", {torch::randn({2, 4, 6, 6})});
  write_export("script.pt", {torch::randn({1, 4})});
  write_export("functional.pt2", {torch::randn({1, 4})});
  write_export("static.pt2", {torch::randn({4, 4})}, {4});

  namespace nn = torch::nn;
  nn::Sequential stack(nn::ReLU(true), nn::Conv2d(1, 3, 3), nn::BatchNorm2d(3),
                       nn::MaxPool2d(2), nn::Dropout(), nn::Flatten(),
                       nn::Linear(12, 2), nn::LogSoftmax(1));
  stack->forward(torch::randn({5, 1, 6, 6}));
  levin::add_lora(*stack, {.layers = {"6"}});
  stack->named_parameters()["6.lora_B.weight"].detach().normal_();
  write_case(
      "stack", stack, {torch::randn({3, 1, 6, 6})},
      [&](const auto& inputs) { return stack->forward(inputs[0].clone()); });

  Encoder encoder;
  write_case(
      "encoder", encoder,
      {torch::randint(9, {3, 5}), torch::arange(5) > torch::randint(5, {3, 1})},
      [&](const auto& inputs) {
        return encoder->forward(inputs[0], inputs[1]);
      });
}

TEST_CASE("export_onnx takes a module and its examples in any form") {
  const TempDir folder;
  const auto bytes_of = [&](auto&& module,
                            const levin::ExampleInputs& example) {
    levin::export_onnx(module, example, folder / "model.onnx");
    return read(folder / "model.onnx");
  };

  const Tensor x = torch::ones({1, 4});
  const torch::nn::Linear linear(4, 2);
  const std::string file = bytes_of(linear, x);
  CHECK(bytes_of(linear.ptr(), {x}) == file);
  CHECK(bytes_of(*linear.ptr(), {{"x", x}}) == file);
  CHECK_THAT(bytes_of(linear, {{"features", x}}),
             ContainsSubstring("features"));
  CHECK_THROWS_WITH(bytes_of(linear, {x, x}),
                    ContainsSubstring("no forward() that takes 2"));

  Wrapped task{Exported(export_file("perceptron.pt2"))};
  CHECK_THAT(bytes_of(task, x), ContainsSubstring("net.fc.weight"));
}

TEST_CASE(
    "what ONNX cannot hold is an error that names it, and no file is written") {
  const Tensor counter = torch::zeros({2});
  const auto [message, function] =
      GENERATE_COPY(table<std::string, std::function<Tensor(const Tensor&)>>(
          {{"cannot translate aten::digamma, or aten::lgamma",
            [](const Tensor& x) { return x.lgamma().digamma(); }},
           {"aten::randn_like",
            [](const Tensor& x) { return x + torch::randn_like(x); }},
           {"item()",
            [](const Tensor& x) { return x * x.sum().item<double>(); }},
           {"a loop over the samples",
            [](const Tensor& x) {
              Tensor sum = x[0];
              for (const Tensor& row : x.unbind()) {
                sum = sum + row;
              }
              return sum;
            }},
           {"depends on the batch size",
            [](const Tensor& x) { return x * (1.0 / x.size(0)); }},
           {"not a simple multiple",
            [](const Tensor& x) { return x.slice(0, 0, 4) * 2; }},
           {"fails on a batch of 2",
            [](const Tensor& x) { return x.view({4, 3}); }},
           {"reaches its stride",
            [](const Tensor& x) {
              return torch::conv_transpose1d(
                  x.unsqueeze(1), torch::ones({1, 1, 2}), {}, 1, 0, 1, 1, 2);
            }},
           {"keeps no state", [counter](const Tensor& x) {
              return x + counter.add_(1).sum();
            }}}));

  const TempDir folder;
  CHECK_THROWS_WITH(levin::export_onnx(Formula(function), torch::ones({4, 3}),
                                       folder / "model.onnx"),
                    ContainsSubstring(message));
  CHECK(fs::is_empty(folder.path()));
}

TEST_CASE("an operation that no output needs may be of any kind") {
  const TempDir folder;
  const Formula model([](const Tensor& x) {
    const Tensor unused = x.lgamma();
    return x.tanh();
  });
  levin::export_onnx(Formula(model), torch::ones({4, 3}),
                     folder / "model.onnx");
  CHECK_THAT(read(folder / "model.onnx"),
             ContainsSubstring("Tanh") && !ContainsSubstring("Untranslated"));
}
