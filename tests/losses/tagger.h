#pragma once

#include "support/training.h"

namespace testing {

/// Gives a class to each token. It returns no loss unless `has_own_loss`.
class Tagger : public levin::Module {
 public:
  Tagger() {
    torch::manual_seed(0);
    net = register_module(
        "net", torch::nn::Sequential(torch::nn::Linear(2, 3), torch::nn::Tanh(),
                                     torch::nn::Linear(3, 3)));
    offer("forward", [this](const Tensor& x) { return net->forward(x); });
    // It depends on the whole sequence, and so cannot be given loose tokens.
    offer("teacher", [](const Tensor& x) {
      return torch::cat({x, x.mean(-1, true)}, -1).cumsum(1);
    });
  }

  Step training_step(const Batch& batch) override {
    ++calls;
    return validation_step(batch);
  }

  Step validation_step(const Batch& batch) override {
    const Tensor output =
        net->forward(batch["x"].to(net->parameters()[0].dtype()));
    return {
        .loss = has_own_loss ? output.select(1, 0).square().mean() : Tensor(),
        .output = output,
        .mask = batch.contains("mask") ? batch["mask"] : Tensor()};
  }

  torch::nn::Sequential net{nullptr};
  bool has_own_loss = false;
  int calls = 0;
};

/// 24 sequences of 5 tokens. The first three have no label that counts.
inline Batch sequences() {
  const auto generator = at::make_generator<at::CPUGeneratorImpl>(1);
  const Tensor y = torch::randint(3, {24, 5}, generator, torch::kLong);
  y.masked_fill_(torch::rand({24, 5}, generator) < 0.3, -100)
      .slice(0, 0, 3)
      .fill_(-100);
  return {{"x", torch::randn({24, 5, 2}, generator, torch::kDouble)},
          {"y", y},
          {"values", torch::randn({24, 5, 3}, generator, torch::kDouble)}};
}

inline Options in_float64(std::string_view more) {
  return quiet(
             R"({"trainer": {"precision": "64-true"}, "optimizer": {"name": "sgd", "options": {"lr": 0.5}}})")
      .merged(json(more));
}

}  // namespace testing
