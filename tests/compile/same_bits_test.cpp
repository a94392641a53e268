// A compiled step does what the eager one does.
#include <random>

#include "compile/twins.h"

using namespace testing;

namespace {

/// A model of one function, from the batch's x to three logits.
class Layers : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    ++calls;
    return {.loss = forward(batch["x"]).square().mean()};
  }

  template <typename Layer>
  Layer add(Layer layer) {
    register_module(std::to_string(children().size()), layer);
    return layer;
  }

  std::function<Tensor(const Tensor&)> forward;
  int calls = 0;
};

void use_convolutions(Layers& model) {
  auto net = model.add(nn::Sequential(
      nn::Linear(4, 64), nn::Unflatten(nn::UnflattenOptions(1, {1, 8, 8})),
      nn::Conv2d(nn::Conv2dOptions(1, 16, 3).padding(1)), nn::BatchNorm2d(16),
      nn::ReLU(nn::ReLUOptions(true)), nn::MaxPool2d(2), nn::Dropout2d(),
      nn::ConvTranspose2d(16, 4, 3), nn::GroupNorm(2, 4), nn::Flatten()));
  model.forward = [net](const Tensor& x) mutable { return net->forward(x); };
}

void use_transformer(Layers& model) {
  auto layer = model.add(nn::TransformerEncoderLayer(
      nn::TransformerEncoderLayerOptions(4, 2).dim_feedforward(8)));
  model.forward = [layer](const Tensor& x) mutable {
    return layer(x.view({3, 2, 4}));
  };
}

void use_attention(Layers& model) {
  auto linear = model.add(nn::Linear(4, 32));
  model.forward = [linear](const Tensor& x) mutable {
    const Tensor tokens = linear(x).view({2, 2, 3, 16});
    return at::scaled_dot_product_attention(tokens, tokens, tokens, {}, 0,
                                            /*is_causal=*/true);
  };
}

void use_lstm(Layers& model) {
  auto lstm = model.add(nn::LSTM(nn::LSTMOptions(4, 5).num_layers(2)));
  auto gru = model.add(nn::GRU(5, 3));
  model.forward = [lstm, gru](const Tensor& x) mutable {
    return std::get<0>(gru(std::get<0>(lstm(x.view({3, 2, 4})))));
  };
}

void use_embedding(Layers& model) {
  auto table = model.add(nn::Embedding(4, 5));
  auto norm = model.add(nn::LayerNorm(nn::LayerNormOptions({5})));
  model.forward = [table, norm](const Tensor& x) mutable {
    const Tensor order = x.argsort(int64_t{1});
    return norm(table(order)).index({order.select(1, 0)}).cumsum(1);
  };
}

void use_second_derivative(Layers& model) {
  auto net =
      model.add(nn::Sequential(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 1)));
  model.forward = [net](const Tensor& x) mutable {
    const Tensor points = x.detach().requires_grad_();
    const auto slope = [&](const Tensor& y) {
      return torch::autograd::grad({y.sum()}, {points}, {}, true, true)[0];
    };
    const Tensor u = net->forward(points);
    return slope(slope(u).select(1, 0)) + u;
  };
}

void use_complex_numbers(Layers& model) {
  auto linear = model.add(nn::Linear(4, 8));
  model.forward = [linear](const Tensor& x) mutable {
    const Tensor spectrum = torch::fft::rfft(linear(x));
    return torch::imag(spectrum.conj()) + (spectrum * spectrum.conj()).abs();
  };
}

void use_writes_to_views(Layers& model) {
  auto linear = model.add(nn::Linear(4, 8));
  model.forward = [linear](const Tensor& x) mutable {
    Tensor y = linear(x).clone();
    y.narrow(1, 2, 3).mul_(2).t_().add_(1);
    y.select(0, 0).zero_();
    Tensor sums = torch::empty({0}, x.options());
    torch::sum_out(sums, x, 1, /*keepdim=*/true);
    return (y + sums + torch::tensor(0.5)).unsqueeze_(0);
  };
}

void use_host_and_device(Layers& model) {
  auto linear = model.add(nn::Linear(4, 4));
  model.forward = [linear](const Tensor& x) mutable {
    const Tensor noisy = linear(x).sin() * torch::rand({4}).to(x.device());
    return linear(linear(noisy).cpu().cos().to(x.device())).exp().log1p();
  };
}

/// An actor and a critic with an optimizer each, and a target that follows.
class TwoOptimizers : public Probe {
 public:
  bool automatic_optimization() const override { return false; }

  std::vector<levin::Optimizer> configure_optimizers() override {
    levin::Optimizer first(json(R"({"name": "adam"})"),
                           body->named_parameters());
    first.set_lr_scheduler(
        json(R"({"name": "exponential", "options": {"gamma": 0.9}})"));
    return {first, levin::Optimizer(std::make_shared<torch::optim::RMSprop>(
                                        head->parameters()),
                                    head->named_parameters())};
  }

  Step training_step(const Batch& batch) override {
    ++calls;
    Tensor loss;
    for (levin::Optimizer& optimizer : optimizers()) {
      loss = classify(batch).loss + (body->bias * target).sum();
      zero_grad();
      manual_backward(loss);
      levin::clip_grad_norm(optimizer.parameters(), 0.1);
      log("norm", head->weight.grad().norm(), {.on_epoch = true});
      optimizer.step();
    }
    optimizers()[0].step_lr_scheduler();

    const torch::NoGradGuard no_grad;
    log("target", target[0], {.on_epoch = true});
    target.lerp_(body->bias, 0.1);
    return {.loss = loss.detach()};
  }

  Tensor target = register_buffer("target", torch::zeros({8}));
};

/// Uses each value that it makes in a few random ways, in place or not.
Tensor random_program(const Tensor& start, unsigned seed) {
  std::mt19937 random(seed);
  std::vector<Tensor> values = {start};
  const auto pick = [&] { return values[random() % values.size()]; };
  for (int i = 0; i < 25; ++i) {
    const Tensor a = pick();
    const Tensor b = pick();
    const int64_t dim = random() % 2;
    switch (random() % 10) {
      case 0:
        values.push_back(a.t());
        break;
      case 1:
        values.push_back(a.slice(dim, a.size(dim) / 2));
        break;
      case 2:
        values.push_back(a * b.mean());
        break;
      case 3:
        values.push_back(a + a.sum(dim, /*keepdim=*/true).expand_as(a));
        break;
      case 4:
        values.push_back(a.mm(a.t()).tanh());
        break;
      case 5:
        values.push_back(a.clone());
        values.back().slice(dim, 0, 1).add_(b.amax()).relu_();
        values.back() = values.back() + 1;
        break;
      case 6:
        values.push_back(a.softmax(dim) + torch::rand_like(a));
        break;
      case 7:
        values.push_back(torch::cat({a, a.flip(dim)}, dim).sin());
        break;
      case 8:  // NaN and infinity, on the way
        values.push_back(
            a +
            (a.detach().log() / a.detach().floor()).nan_to_num(0, 1, -1).sin());
        break;
      default:
        values.push_back(torch::where(a > 0, a, b.flatten()[0]));
    }
  }

  Tensor sum = start.sum();
  for (const Tensor& value : values) {
    sum = sum + value.tanh().mean();
  }
  return sum;
}

}  // namespace

TEST_CASE("torch::nn's layers compile unchanged") {
  const auto [name, set_up] = GENERATE(table<std::string, void (*)(Layers&)>(
      {{"convolutions", use_convolutions},
       {"transformer", use_transformer},
       {"attention", use_attention},
       {"lstm", use_lstm},
       {"embedding", use_embedding},
       {"second derivative", use_second_derivative},
       {"complex numbers", use_complex_numbers},
       {"writes to views", use_writes_to_views},
       {"host and device", use_host_and_device}}));
  CAPTURE(name);
  if (name == "lstm" && device().is_privateuseone()) {
    return;  // the simulated device has no fused cells
  }

  // A GPU has no deterministic cumsum.
  const bool is_deterministic = name != "embedding";
  check_compiles<Layers>(
      {.config =
           is_deterministic ? "{}" : R"({"trainer": {"deterministic": false}})",
       .set_up = set_up});
}

TEST_CASE("random programs compile to the same bits") {
  const unsigned seed = GENERATE(range(0U, 20U));
  CAPTURE(seed);
  check_compiles<Layers>({.set_up = [seed](Layers& model) {
    auto linear = model.add(nn::Linear(4, 5));
    model.forward = [linear, seed](const Tensor& x) mutable {
      return random_program(linear(x), seed);
    };
  }});
}

TEST_CASE("the compiled step works with the trainer's keys") {
  const std::string config = GENERATE(
      R"({"trainer": {"accumulate_grad_batches": 3}})",
      R"({"trainer": {"gradient_clip_val": 0.01}})",
      R"({"trainer": {"precision": "64-true"}})",
      R"({"trainer": {"precision": "bf16-mixed"}})",
      R"({"trainer": {"precision": "16-mixed", "accumulate_grad_batches": 2}})",
      R"({"trainer": {"track_grad_norms": true, "log_every_n_steps": 1}})",
      R"({"trainer": {"tuned": false, "check_finite": false}})",
      R"({"optimizer": {"name": "sgd", "options": {"momentum": 0.9}},
          "lr_scheduler": {"name": "exponential", "interval": "step",
                           "options": {"gamma": 0.9}}})",
      R"({"callbacks": [{"name": "ema"}],
          "metrics": [{"name": "accuracy", "on_step": true}, {"name": "f1"}]})",
      R"({"regularizers": [{"name": "l2", "every_n_steps": 3}]})",
      R"({"regularizers": [{"name": "l1", "weight": {"name": "ramp",
          "options": {"start_step": 12, "steps": 30, "to": 0.3}}}]})");
  CAPTURE(config);
  check_compiles({.config = config,
                  .program = [](Session<>& session) { session.train(60); }});
}

TEST_CASE("autocast reaches the products inside a replayed kernel") {
  check_compiles<Layers>(
      {.config =
           R"({"trainer": {"precision": "bf16-mixed", "accelerator": "cpu"}})",
       .set_up = [](Layers& model) {
         auto layer = model.add(nn::Bilinear(4, 4, 3));
         model.forward = [layer](const Tensor& x) mutable {
           return layer(x, x.flip(1));
         };
       }});
}

TEST_CASE("inference tensors compile, in the batch and from a teacher") {
  Trial<> trial = with_step([](Probe& model, const Batch& batch) {
    const Tensor hint = [&] {
      const c10::InferenceMode inference;
      const Tensor images = batch["x"].view({1, 1, 6, 4});
      return at::conv2d(images, torch::ones({16, 1, 1, 1})).mean();
    }();
    return Step{.loss =
                    (model.forward(batch["x"].clone()) - hint).square().mean()};
  });
  trial.config =
      R"({"trainer": {"channels_last": true, "accelerator": "cpu"}})";
  trial.program = [](Session<>& session) {
    while (session.steps < 30) {
      session.step([&] {
        const c10::InferenceMode inference;
        return batch_for(session.steps);
      }());
    }
  };
  check_compiles(trial);
}

TEST_CASE("the shipped terms compile") {
  const std::string terms = GENERATE(
      R"("regularizers": [{"name": "l1"}, {"name": "l2"},
                          {"name": "elastic_net"}, {"name": "entropy"}])",
      R"("regularizers": [{"name": "orthogonality"},
          {"name": "orthogonality", "as": "spectral",
           "options": {"mode": "spectral"}}])",
      R"("regularizers": [
          {"name": "kl_divergence", "options": {"reference_field": "other"}},
          {"name": "consistency", "options": {"pair_field": "other"}}])",
      R"("regularizers": [{"name": "gradient_penalty",
                           "options": {"mode": "input", "field": "x"}}])",
      R"("losses": [{"name": "adversarial", "options": {
          "adversary": {"name": "mlp", "options": {"in_features": 3}},
          "real_field": "other", "feature_matching": 1, "adversary_steps": 2,
          "regularizers": [{"name": "gradient_penalty"}, {"name": "l2"}]}}])");
  CAPTURE(terms);
  Trial<> trial = with_step([](Probe& model, const Batch& batch) {
    Step step = model.classify(batch);
    step.output = step.output.log_softmax(1);
    step.extras.set("other", batch["x"].detach().slice(1, 1).log_softmax(1));
    return step;
  });
  trial.config = "{" + terms + "}";
  check_compiles(trial);
}

TEST_CASE("manual optimization compiles, with several optimizers") {
  check_compiles<TwoOptimizers>(
      {.config = GENERATE("{}", R"({"trainer": {"precision": "16-mixed"}})")});
}

TEST_CASE("fields that are slices, or are on the device, compile") {
  const Batch all = placed(batch_for(0, 200));
  const int64_t stride = GENERATE(1, 2);
  check_compiles({.program = [&](Session<>& session) {
    for (int64_t i = 0; i < 30; ++i) {
      session.step({{"x", all["x"].slice(0, i, i + 6, stride)},
                    {"y", all["y"].slice(0, i, i + 6, stride)}});
    }
  }});
}

TEST_CASE("a fit compiles its validation, test and prediction too") {
  const auto run = [](const char* mode) {
    torch::manual_seed(0);
    Probe model;
    levin::Trainer trainer(
        quiet(R"({"trainer": {"max_epochs": 3, "num_sanity_val_steps": 2},
                  "metrics": [{"name": "accuracy"}]})")
            .with("trainer.compile", mode));
    const levin::TensorLoader data(batch_for(0, 122), {.batch_size = 4});
    trainer.fit(model, data, data);
    const levin::Results results = trainer.test(model, data);
    return std::tuple(trainer.predict(model, data), results.at("test_loss"),
                      model.calls, model.validation_calls);
  };

  const auto [expected, expected_loss, steps, validations] = run("false");
  const auto [predicted, loss, calls, validation_calls] = run("strict");
  CHECK(gap(predicted, expected) == 0);
  CHECK(loss == expected_loss);
  CHECK(calls < steps / 4);
  CHECK(validation_calls < validations / 4);
}

TEST_CASE("a checkpoint moves between eager and compiled runs") {
  const auto [first_mode, second_mode] =
      GENERATE(table<std::string, std::string>(
          {{"strict", "strict"}, {"strict", "false"}, {"false", "strict"}}));
  const Options config =
      quiet(R"({"trainer": {"accumulate_grad_batches": 2}})");
  const auto with_dropout = [](Probe& model) {
    model.step = [](Probe& self, const Batch& batch) {
      return Step{.loss =
                      self.dropout(self.forward(batch["x"])).square().mean()};
    };
  };
  Session<> whole(config, with_dropout);
  whole.train(40);

  const TempDir folder;
  Session<> first(config.with("trainer.compile", first_mode), with_dropout);
  first.train(19);
  first.stepper->save(folder / "middle.safetensors");

  Session<> second(config.with("trainer.compile", second_mode), with_dropout);
  second.train(12);  // the plans from before the load must not harm
  second.stepper->load(folder / "middle.safetensors");
  second.steps = 19;
  second.train(21);
  CHECK(weight_gap(*whole.model, *second.model) == 0);
}
