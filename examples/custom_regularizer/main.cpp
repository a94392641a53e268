// A linear classifier of the embedded digits. Only config.json knows that there
// is a confidence.so.
#include <levin/levin.h>

namespace {

class Classifier : public levin::Module {
 public:
  levin::Step training_step(const levin::Batch& batch) override {
    return validation_step(batch);
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    const auto logprobs = head_(batch["x"]).log_softmax(-1);
    log("top_probability", logprobs.amax(-1).exp().mean());
    return {.loss = torch::nll_loss(logprobs, batch["y"]), .output = logprobs};
  }

 private:
  torch::nn::Linear head_ = register_module("head", torch::nn::Linear(64, 10));
};

class Digits : public levin::DataModule {
 public:
  explicit Digits(const levin::Options& options) {
    const auto table =
        levin::read_csv(options.get<std::filesystem::path>("path"));
    parts_ = levin::random_split({{"x", table.numbers_except({"label"}) / 16},
                                  {"y", table.labels("label").codes}},
                                 {0.8, 0.2}, /*seed=*/0);
  }

  std::unique_ptr<levin::Loader> train_dataloader() override {
    return std::make_unique<levin::TensorLoader>(
        parts_[0], levin::LoaderOptions{.batch_size = 32, .shuffle = true});
  }

  std::unique_ptr<levin::Loader> test_dataloader() override {
    return std::make_unique<levin::TensorLoader>(
        parts_[1], levin::LoaderOptions{.batch_size = 256});
  }

 private:
  std::vector<levin::Batch> parts_;
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Classifier, Digits>(argc, argv);
}
