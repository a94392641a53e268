// What a program changes in the middle of a fit is kept, or it is told.
#include <csignal>

#include "support/training.h"

using namespace testing;

namespace {

/// Its loss is w + v, and it does something at the start of its second epoch.
class ChangedLate : public Scalar {
 public:
  explicit ChangedLate(std::function<void(ChangedLate&, Run&)> change)
      : change_(std::move(change)) {
    step = [this](const Batch&) { return Step{.loss = w + v}; };
  }

  void on_train_epoch_start(Run& run) override {
    if (run.current_epoch() == 1) {
      change_(*this, run);
    }
  }

  Tensor v = register_parameter("v", torch::zeros({}, torch::kDouble));

 private:
  std::function<void(ChangedLate&, Run&)> change_;
};

Options for_epochs(const Options& config, int epochs) {
  return config.with("trainer.max_epochs", std::to_string(epochs));
}

}  // namespace

TEST_CASE("a parameter stays frozen when one model object is resumed") {
  const TempDir root;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"}})");
  const auto freeze = [](ChangedLate& model, Run&) {
    model.v.requires_grad_(false);
  };
  const CapturedErrors notices;
  ChangedLate first(freeze);
  Trainer(for_epochs(config, 2)).fit(first, ones(1));
  Trainer(for_epochs(config, 3)).fit(first, ones(1));

  ChangedLate second(freeze);
  Trainer(for_epochs(config, 5)).fit(second, ones(1));
  CHECK(second.v.item<double>() == -1);
}

TEST_CASE("a group that is added to a torch::optim optimizer is an error") {
  struct Growing : ChangedLate {
    Growing()
        : ChangedLate([this](ChangedLate&, Run&) {
            sgd->add_param_group(torch::optim::OptimizerParamGroup({v}));
          }) {}
    std::vector<levin::Optimizer> configure_optimizers() override {
      sgd = std::make_shared<torch::optim::SGD>(std::vector{w}, 1);
      return {levin::Optimizer(sgd, named_parameters())};
    }
    std::shared_ptr<torch::optim::SGD> sgd;
  } model;
  CHECK_THROWS_WITH(
      Trainer(for_epochs(quiet(), 3)).fit(model, ones(1)),
      ContainsSubstring("SGD has been given a further parameter"));
  CHECK(model.v.item<double>() == 0);
}

TEST_CASE("a parameter that is registered during a fit gets a warning") {
  ChangedLate model([](ChangedLate& self, Run&) {
    self.register_parameter("late", torch::zeros({}, device()));
  });
  const CapturedErrors warnings;
  Trainer(for_epochs(descending(), 4)).fit(model, ones(1));
  CHECK_THAT(warnings.text(),
             ContainsSubstring("\"late\" was registered after"));
}

TEST_CASE("a bad rate or an expanded parameter is refused before the update") {
  const bool is_rate = GENERATE(true, false);
  ChangedLate model([is_rate](ChangedLate& self, Run& run) {
    if (is_rate) {
      run.optimizers()[0].set_lr(NAN);
    }
    self.v.set_data(self.v.detach().expand({2}));
    self.step = [&self](const Batch&) {
      return Step{.loss = self.w + self.v.sum()};
    };
  });
  CHECK_THROWS_WITH(
      Trainer(for_epochs(descending(), 3)).fit(model, ones(1)),
      ContainsSubstring(is_rate ? "the rate is nan" : "expanded tensor"));
  CHECK(model.value() == -1);
}

TEST_CASE("the average of a frozen parameter may become infinite") {
  ChangedLate model([](ChangedLate& self, Run&) {
    self.v.requires_grad_(false).fill_(-INFINITY);
    self.step = [&self](const Batch&) { return Step{.loss = self.w * 1}; };
  });
  Trainer(for_epochs(descending(R"({"callbacks": [{"name": "ema"}]})"), 4))
      .fit(model, ones(1));
  CHECK(model.v.item<double>() == -INFINITY);
}

TEST_CASE("a signal handler that the host sets during a fit stays") {
  const TempDir root;
  const auto before = std::signal(SIGPIPE, SIG_DFL);
  ChangedLate model([](ChangedLate&, Run&) { std::signal(SIGPIPE, SIG_IGN); });
  Trainer(for_epochs(descending_in(root), 2)).fit(model, ones(1));
  CHECK(std::signal(SIGPIPE, before) == SIG_IGN);
}

TEST_CASE("under loss scaling, a gradient that no scale mends is an error") {
  Scalar model;
  model.to(torch::kFloat);
  model.step = [&](const Batch&) { return Step{.loss = model.w.sqrt()}; };
  Trainer trainer(descending(R"({"trainer": {"precision": "16-mixed"}})"));
  CHECK_THROWS_WITH(trainer.fit(model, ones(200)),
                    ContainsSubstring("at step 40 is not finite") &&
                        ContainsSubstring("\"w\""));
  CHECK(model.value() == 0);
}

TEST_CASE("predict keeps each output of a step that reuses its tensor") {
  struct Reusing : Scalar {
    Step predict_step(const Batch& batch) override {
      return {.output = torch::mul_out(buffer, batch["x"], 2)};
    }
    Tensor buffer = register_buffer("buffer", numbers("[0]"));
  } model;
  CHECK(gap(Trainer(quiet()).predict(model, loader_of("[0, 1, 2]")),
            numbers("[0, 2, 4]")) == 0);
}
