// A small CNN. The optimizer, the regularizer and the metrics are all named in
// config.json, and this program knows none of them.
#include <levin/levin.h>

#include "../images.h"

namespace {

namespace nn = torch::nn;

class Classifier : public levin::Module {
 public:
  explicit Classifier(const levin::Options& options) {
    const int64_t width = options.get("width", 16, levin::Range::at_least(1));
    conv1_ = register_module(
        "conv1", nn::Conv2d(nn::Conv2dOptions(1, width, 3).padding(1)));
    conv2_ = register_module(
        "conv2", nn::Conv2d(nn::Conv2dOptions(width, 2 * width, 3).padding(1)));
    head_ = register_module("head", nn::Linear(2 * width * 7 * 7, 10));
  }

  levin::Step training_step(const levin::Batch& batch) override {
    return validation_step(batch);
  }

  levin::Step validation_step(const levin::Batch& batch) override {
    auto x = torch::max_pool2d(conv1_(batch["x"]), 2).relu();
    x = torch::max_pool2d(conv2_(x), 2).relu();
    const auto logprobs = head_(x.view({x.size(0), -1})).log_softmax(-1);
    return {.loss = torch::nll_loss(logprobs, batch["y"]), .output = logprobs};
  }

 private:
  nn::Conv2d conv1_{nullptr}, conv2_{nullptr};
  nn::Linear head_{nullptr};
};

}  // namespace

int main(int argc, char** argv) {
  return levin::cli<Classifier, Images>(argc, argv);
}
