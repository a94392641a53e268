// Code that the manual quotes and that no example has. It is only compiled.
#include <fstream>

#include <levin/images.h>
#include <levin/levin.h>

namespace snippets {

class Classifier : public levin::Module {
 public:
  levin::Step training_step(const levin::Batch& batch) override {
    const auto logprobs = head_(batch["x"]).log_softmax(-1);
    return {.loss = torch::nll_loss(logprobs, batch["y"]), .output = logprobs};
  }

 private:
  torch::nn::Linear head_ = register_module("head", torch::nn::Linear(64, 10));
};

class Watched : public Classifier {
 public:
  void watch(const torch::Tensor& output) {
    log("spread", output.std(), {.on_epoch = true, .prog_bar = true});
    log("peak", output.max(), {.reduce = levin::Reduction::kMax});
  }

  std::vector<levin::Optimizer> configure_optimizers() override {
    auto rmsprop = std::make_shared<torch::optim::RMSprop>(parameters(), 0.01);
    return {levin::Optimizer(rmsprop, named_parameters())};
  }
};

bool exchange_weights(Classifier& model) {
  levin::save_weights(model, "weights.safetensors");
  const levin::LoadWeightsReport report =
      levin::load_weights(model, "pretrained.pt", {.strict = false});
  return report.empty();
}

levin::Batch play(Classifier& policy);

void own_loop(Classifier& policy, const levin::Options& config) {
  levin::Stepper stepper(policy, config);
  while (!stepper.should_stop()) {
    const levin::Report report = stepper.step(play(policy));
    std::cout << report.loss_total() << '\n';
  }
  stepper.save("policy.ckpt");
}

class MyCallback : public levin::Callback {};

bool other_calls(levin::Stepper& stepper, const levin::Batch& batch,
                 const levin::Loader& loader) {
  stepper.add_callback(std::make_shared<MyCallback>());
  stepper.step(batch);
  stepper.log("episode_return", 12.5, /*step=*/4321);
  levin::Results results = stepper.validate(loader);
  at::Tensor actions = stepper.predict(batch);

  const at::Tensor values = std::move(actions);
  const at::Tensor from = torch::arange(values.size(0));
  stepper.run().resize("means", values, from);
  results.set("rows", 1);
  return results.empty();
}

void on_a_thread(uint64_t seed, const levin::Options& config) {
  const levin::RandomStream stream(seed);
  Classifier policy;
  levin::Stepper stepper(policy, config);
  stepper.finish();
}

struct Measurements : levin::DataModule {
  int64_t features() const;
};

class Regression : public levin::Module {
 public:
  Regression(const levin::Options& options, const Measurements& data)
      : head_(register_module(
            "head",
            torch::nn::Linear(data.features(), options.get("outputs", 1)))) {}

 private:
  torch::nn::Linear head_;
};

int run(int argc, char** argv) {
  return levin::cli<Regression, Measurements>(argc, argv);
}

void loaders() {
  const levin::Table table = levin::read_csv("iris.csv");
  const levin::Batch all = {{"x", table.numbers_except({"species"})},
                            {"y", table.labels("species").codes}};

  const auto parts = levin::random_split(all, {0.9, 0.1}, /*seed=*/0);
  const levin::TensorLoader train(parts[0],
                                  {.batch_size = 64, .shuffle = true});

  const auto noisy = [&](int64_t index, at::Generator& generator) {
    const auto x = all["x"][index];
    return levin::Batch{{"x", x + torch::randn(x.sizes(), generator)}};
  };
  const levin::DatasetLoader augmented({.size = all.size(), .get = noisy},
                                       {.batch_size = 64, .num_workers = 2});
}

void on_disk() {
  const levin::TensorLoader mapped(
      {{"x", levin::map_npy("x.npy")}, {"y", levin::map_npy("y.npy")}},
      {.batch_size = 64, .shuffle = true});

  const levin::ShardedLoader sharded({{"train/part-*.safetensors"}},
                                     {.batch_size = 256, .shuffle = true});
  const levin::ShardedLoader from_npy({{"x_*.npy", "x"}, {"y_*.npy", "y"}},
                                      {.batch_size = 256, .shuffle = true});
}

torch::Tensor recomputing(
    const std::vector<torch::nn::TransformerEncoderLayer>& layers,
    torch::Tensor hidden, const torch::Tensor& weight) {
  for (const auto& layer : layers) {
    hidden = levin::recomputed(layer, hidden);
  }

  const auto gate = [](const torch::Tensor& x, const torch::Tensor& w) {
    return x * torch::sigmoid(x.matmul(w));
  };
  hidden = levin::recomputed(gate, hidden, weight);
  return hidden;
}

void seeking(const std::function<levin::Batch(const std::string&)>& parse) {
  const levin::StreamLoader lines(
      [&](const levin::Pass&, levin::StateDict& position) {
        auto file = std::make_shared<std::ifstream>("games.txt");
        file->seekg(position.empty() ? 0 : position.integer("offset"));

        return [&, file]() -> std::optional<levin::Batch> {
          std::string line;
          if (!std::getline(*file, line)) {
            return std::nullopt;
          }
          position.set_integer("offset", file->tellg());
          return parse(line);
        };
      });
}

void sequences(const levin::Dataset& corpus, const torch::Tensor& lengths) {
  const levin::DatasetLoader sentences(
      corpus, {.batch_size = 32,
               .collate = levin::pad_collate({.fields = {{"tokens", 0}}}),
               .sampler = levin::bucket_sampler(lengths)});
}

void photos() {
  const levin::ImageFolder folder("photos/train");
  const auto transform = levin::image_transform(levin::Options::parse(R"([
      {"name": "random_resized_crop", "options": {"size": 224}},
      {"name": "random_horizontal_flip"}])"));
  const levin::DatasetLoader train(
      folder.dataset(transform),
      {.batch_size = 32, .shuffle = true, .num_workers = 4});
}

class FineTuned : public levin::Module {
 public:
  FineTuned() { levin::replace_head(*net, "fc", 5); }

  levin::Step training_step(const levin::Batch& batch) override {
    return {.output = net(batch["x"])};
  }

  levin::Exported net = register_module("net", levin::Exported("net.pt2"));
};

void adapt(const torch::Tensor& tokens, const torch::Tensor& mask) {
  levin::Exported bert("bert.pt2");
  const torch::Tensor logits = bert->call({tokens, mask})["logits"];

  levin::add_lora(*bert, {.layers = {"*.query", "*.value"},
                          .rank = 8,
                          .alpha = 16,
                          .trainable = {"classifier.*"}});
  // ... train it, and then keep the adapters alone or merge them.
  levin::save_weights(*bert, "adapters.safetensors",
                      {.include = {"*.lora_*", "classifier.*"}});
  levin::merge_lora(*bert);

  levin::export_onnx(bert, {tokens, mask}, "bert.onnx");
}

}  // namespace snippets
