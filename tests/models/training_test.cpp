// Exported models under a Trainer.
#include <torch/csrc/jit/api/module.h>

#include "exports.h"

using namespace testing;

TEST_CASE(
    "five steps end at PyTorch's weights, also with a last batch of one") {
  const std::string compile = GENERATE("false", "strict");
  Wrapped model{Exported(export_file("perceptron.pt2"))};
  levin::Trainer(with_momentum().with("trainer.compile", compile))
      .fit(model, five_batches());
  check_close(state_of(*model.net), from_pytorch("trained"), 1e-6);
}

TEST_CASE(
    "a compiled fit of an export equals an eager one, and resumes to the same "
    "bits") {
  const std::string file =
      GENERATE("convnet.pt2", "regularized.pt2", "script.pt");
  CAPTURE(file);
  torch::manual_seed(2);
  const levin::TensorLoader data(
      {{"x", file == "convnet.pt2" ? torch::randn({32, 3, 6, 6})
                                   : torch::randn({32, 4})},
       {"y", torch::randint(3, {32})}},
      {.batch_size = 8, .shuffle = true});

  const auto fit = [&](const TempDir& root, const std::string& compile,
                       int epochs) {
    Wrapped model{Exported(export_file(file))};
    levin::Trainer(
        with_momentum(R"({"trainer": {"precision": "64-true", "resume": "auto",
                                                  "enable_checkpointing": true}})")
            .with("trainer.default_root_dir", root.path().string())
            .with("trainer.compile", compile)
            .with("trainer.max_epochs", std::to_string(epochs)))
        .fit(model, data, data);
    return state_of(model);
  };

  const CapturedErrors notices;
  const StateDict whole = fit(TempDir(), "strict", 4);
  check_close(whole, fit(TempDir(), "false", 4), 1e-9);

  const TempDir root;
  fit(root, "strict", 2);
  check_close(fit(root, "strict", 4), whole, 0);
}

TEST_CASE(
    "constants and baked devices follow the run, also in mixed precision") {
  struct Tagger : levin::Module {
    Step training_step(const Batch& batch) override {
      const Tensor logits = net->call({batch["x"], batch["mask"]})["logits"];
      return {.output = logits, .mask = batch["mask"]};
    }
    Exported net =
        register_module("net", Exported(export_file("language.pt2")));
  };

  const auto inputs = inputs_in(from_pytorch("language"));
  const levin::TensorLoader data(
      {{"x", inputs[0]}, {"mask", inputs[1]}, {"y", inputs[0].flip(1)}},
      {.batch_size = 3});
  const Options config =
      with_momentum(R"({"trainer": {"max_epochs": 1}})")
          .with("trainer.precision", GENERATE("32-true", "bf16-mixed"))
          .with("trainer.compile", GENERATE("false", "strict"))
          .with("optimizer.options.lr", "0.02");

  Tagger model;
  const double first = levin::Trainer(config).fit(model, data).at("train_loss");
  CHECK(levin::Trainer(config.with("trainer.max_epochs", "30"))
            .fit(model, data)
            .at("train_loss") < first / 2);
}

TEST_CASE(
    "find_lr follows the loss of plain descent, and leaves the model as it "
    "was") {
  // The loss is w^2, so a step multiplies w by 1 - 2 lr.
  Scalar model;
  model.w.detach().fill_(1);
  model.step = [&](const Batch&) { return Step{.loss = model.w.square()}; };

  const TempDir root;
  levin::Trainer trainer(
      writing_to(root.path(), R"({"optimizer": {"name": "sgd"},
      "lr_scheduler": {"name": "exponential", "options": {"gamma": 0.1}},
      "callbacks": [{"name": "model_checkpoint"}]})")
          .with("trainer.accumulate_grad_batches", GENERATE("1", "2")));
  const auto curve =
      trainer.find_lr(model, loader_of("[1, 1, 1, 1]"),
                      {.min_lr = 1e-3, .max_lr = 1e3, .steps = 61});

  double w = 1;
  double average = 0;
  for (size_t step = 0; step < curve.lrs.size(); ++step) {
    const double lr = std::pow(10, -3 + (0.1 * step));
    average = (0.98 * average) + (0.02 * w * w);
    CHECK(curve.lrs[step] == near(lr));
    CHECK(curve.losses[step] ==
          near(average / (1 - std::pow(0.98, step + 1)), 1e-6));
    w *= 1 - (2 * lr);
  }
  CHECK(curve.lrs.back() > 1);
  CHECK(curve.lrs.size() < 61);
  CHECK(curve.suggestion() > 0.03);
  CHECK(curve.suggestion() < 1);

  CHECK(model.value() == 1);
  CHECK(fs::is_empty(root.path()));
  curve.write_svg(root / "curve.svg");
  CHECK_THAT(read(root / "curve.svg"),
             ContainsSubstring("steepest at") && ContainsSubstring(">0.01<"));
}

TEST_CASE("TorchScript whose code unpacks to more than its file loads") {
  std::string source = "def forward(self, x):\n";
  for (int line = 0; line < 400; ++line) {
    source += "  x = torch.neg(x) + 1\n";
  }
  torch::jit::Module script("Long");
  script.register_attribute("training", c10::BoolType::get(), true);
  script.define(source + "  return x\n");
  const TempDir folder;
  script.save(folder / "long.pt");

  levin::Exported net(folder / "long.pt");
  CHECK(net(torch::full({2}, 3.0)).equal(torch::full({2}, 3.0)));
}
