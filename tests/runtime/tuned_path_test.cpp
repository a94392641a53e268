#include <levin/runtime/onednn.h>
#include <levin/runtime/tuning.h>

#include "support/testing.h"

using namespace testing;
using levin::detail::Tuning;

namespace {

namespace nn = torch::nn;

/// Uses view() on a convolution's output, and writes to the view in place.
class ConvNet : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    auto x = second_(first_(batch["x"].view({-1, 1, 8, 8})).tanh());
    saw_channels_last = !x.is_contiguous();
    x = x.view({x.size(0), -1}).tanh_();
    const auto output = head_(hidden_(x).tanh()).log_softmax(-1);
    return {.loss = torch::nll_loss(output, batch["y"]), .output = output};
  }

  bool saw_channels_last = false;

 private:
  nn::Conv2d first_ = register_module("first", nn::Conv2d(1, 16, 3));
  nn::Conv2d second_ = register_module("second", nn::Conv2d(16, 16, 3));
  nn::Linear hidden_ = register_module("hidden", nn::Linear(256, 96));
  nn::Linear head_ = register_module("head", nn::Linear(96, 10));
};

bool flushes_denormals() {
  // Large enough for every worker thread to take a part.
  const auto halves =
      torch::full({1 << 18}, std::numeric_limits<float>::min()) / 2;
  const auto survivors =
      halves.view(torch::kInt).count_nonzero().item<int64_t>();
  REQUIRE((survivors == 0 || survivors == halves.numel()));
  return survivors == 0;
}

}  // namespace

TEST_CASE("tuned and stock runs agree, second derivatives included") {
  const auto config =
      quiet(R"({
    "trainer": {"max_steps": 10, "channels_last": true},
    "optimizer": {"name": "sgd", "options": {"lr": 0.1, "momentum": 0.9}},
    "regularizers": [{"name": "gradient_penalty", "weight": 3, "options": {"mode": "input", "field": "x"}}]})")
          .with("trainer.matmul",
                levin::detail::has_onednn() ? "onednn" : "stock");
  const levin::TensorLoader data(digits(), {.batch_size = 64});
  const auto fit = [&](const Options& options) {
    levin::Trainer trainer(on_cpu(options));
    auto model = std::make_shared<ConvNet>();
    trainer.fit(*model, data);
    return model;
  };

  const CapturedErrors warnings;
  const auto tuned = fit(config);
  CHECK_THAT(warnings.text(), ContainsSubstring("writes in place to a view"));
  const auto stock = fit(config.with("trainer.tuned", "false"));
  CHECK(tuned->saw_channels_last);
  CHECK_FALSE(stock->saw_channels_last);
  CHECK(weight_gap(*tuned, *stock) < 1e-5);
  CHECK(weight_gap(*tuned, *fit(config.with("regularizers", "[]"))) > 1e-2);
  CHECK(weight_gap(*tuned, *fit(config)) == 0);
  CHECK(tuned->named_parameters()["second.weight"].is_contiguous());
}

TEST_CASE("a run on every tuned kernel resumes to the same bits") {
  struct Pooled : levin::Module {
    Step training_step(const Batch& batch) override {
      const auto scores = net->forward(batch["x"].view({-1, 1, 8, 8}));
      return {.loss = torch::cross_entropy_loss(scores, batch["y"])};
    }
    nn::Sequential net = register_module(
        "net",
        nn::Sequential(nn::Conv2d(1, 16, 3), nn::MaxPool2d(2), nn::Dropout(),
                       nn::Flatten(), nn::Linear(144, 10)));
  };
  const levin::TensorLoader data(digits(), {.batch_size = 64, .shuffle = true});
  const auto fit = [&](const TempDir& root, const std::string& steps) {
    levin::Trainer trainer(
        on_cpu(writing_to(
                   root.path(),
                   R"({"trainer": {"resume": "auto", "channels_last": true}})"))
            .with("trainer.matmul",
                  levin::detail::has_onednn() ? "onednn" : "stock")
            .with("trainer.max_steps", steps));
    auto model = std::make_shared<Pooled>();
    trainer.fit(*model, data);
    return model;
  };

  const CapturedErrors notices;
  const TempDir unbroken;
  const TempDir broken;
  fit(broken, "4");
  CHECK(weight_gap(*fit(broken, "9"), *fit(unbroken, "9")) == 0);
  CHECK_THAT(notices.text(), ContainsSubstring("at step 4"));
}

TEST_CASE(
    "freed memory is reused, and sizes that never come again are let go") {
  Tuning tuning({});
  const Tuning::Scope scope(tuning);
  const void* first = torch::empty({1 << 20}).data_ptr();
  CHECK(tuning.blocks.cached_bytes() >= 4 << 20);
  CHECK(torch::empty({1 << 20}).data_ptr() == first);

  // Were nothing let go, these would fill the cache to its limit of 1 GiB.
  for (int64_t bytes = 1'000'000; bytes < 200'000'000; bytes += bytes / 10) {
    torch::empty({bytes}, torch::kByte);
  }
  CHECK(tuning.blocks.cached_bytes() < size_t{700} << 20);
}

TEST_CASE("a small block is found again, however malloc has rounded it") {
  std::vector<std::string> neighbours(20'000);
  for (size_t i = 0; i < neighbours.size(); ++i) {
    neighbours[i].resize(16 + (i * 37 % 600));
  }
  for (size_t i = 0; i < neighbours.size(); i += 2) {
    std::string().swap(neighbours[i]);  // leaves holes of many sizes
  }

  Tuning tuning({});
  const Tuning::Scope scope(tuning);
  std::vector<Tensor> held;
  for (int i = 0; i < 3000; ++i) {
    torch::empty({1});
    held.push_back(torch::empty({1}));
  }
  CHECK(tuning.blocks.cached_bytes() == 0);
}

TEST_CASE("process-wide settings last only while Levin trains") {
  const int threads = at::get_num_threads();
  const bool is_tuned = GENERATE(true, false);
  Scalar model;
  model.register_parameter("large enough for threads", torch::zeros({1 << 14}));
  model.step = [&](const Batch&) {
    CHECK_FALSE(flushes_denormals());
    CHECK(at::get_num_threads() == threads + 1);
    CHECK(at::globalContext().deterministicAlgorithms());
    const Tensor loss = model.w * 1;
    loss.register_hook(
        [&](const Tensor&) { CHECK(flushes_denormals() == is_tuned); });
    return Step{.loss = loss};
  };
  levin::Trainer(on_cpu(quiet(R"({"trainer": {"deterministic": true}})"))
                     .with("trainer.threads", std::to_string(threads + 1))
                     .with("trainer.tuned", is_tuned ? "true" : "false"))
      .fit(model, loader_of("[1]"));

  CHECK(model.value() != 0);
  CHECK_FALSE(flushes_denormals());
  CHECK(at::get_num_threads() == threads);
  CHECK_FALSE(at::globalContext().deterministicAlgorithms());
  CHECK_THROWS(torch::ones({2, 3}).t().view({6}));
}
