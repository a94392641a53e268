// Which batches the loops run, and when they stop.
#include "support/training.h"

using namespace testing;

namespace {

/// Writes T for a training batch, V for a validation batch, S for one of the
/// sanity check, and | at the end of an epoch.
class Tracing : public Scalar {
 public:
  void on_train_batch_start(Run& run, const Batch&) override {
    trace += 'T';
    if (wants_to_stop) {
      run.request_stop();
    }
  }
  void on_validation_batch_start(Run& run, const Batch&) override {
    trace += run.sanity_checking() ? 'S' : 'V';
  }
  void on_train_epoch_end(Run&) override { trace += '|'; }

  std::string trace;
  bool wants_to_stop = false;
};

levin::StreamLoader stream_of_ones(int64_t batches) {
  return levin::StreamLoader([batches](const levin::Pass&) {
    return [left = batches]() mutable -> std::optional<Batch> {
      return left-- == 0 ? std::nullopt
                         : std::optional(Batch{{"x", numbers("[1]")}});
    };
  });
}

Options with_trainer(std::string_view settings) {
  return descending().merged(Options().with("trainer", settings));
}

}  // namespace

TEST_CASE("the trainer's keys choose the batches") {
  const auto [settings, trace] = GENERATE(table<std::string, std::string>({
      {R"({"max_epochs": 2})", "TTTTVV|TTTTVV|"},
      {R"({"max_epochs": 0})", ""},
      {R"({"max_epochs": 9, "max_steps": 5})", "TTTTVV|T|"},
      {R"({"max_epochs": 9, "max_steps": 3, "accumulate_grad_batches": 3})",
       "TTTTVV|TTT|"},
      {R"({"num_sanity_val_steps": 1})", "STTTTVV|"},
      {R"({"num_sanity_val_steps": -1})", "SSTTTTVV|"},
      {R"({"limit_train_batches": 1, "limit_val_batches": 1.0})", "TVV|"},
      {R"({"limit_train_batches": 3.0, "limit_val_batches": 0.5})", "TTTV|"},
      {R"({"limit_val_batches": 0})", "TTTT|"},
      {R"({"val_check_interval": 0.5})", "TTVVTTVV|"},
      {R"({"max_epochs": 2, "val_check_interval": 3})", "TTTVVT|TTTVVT|"},
      {R"({"max_epochs": 2, "val_check_interval": 3, "check_val_every_n_epoch": null})",
       "TTTVVT|TTVVTT|"},
      {R"({"max_epochs": 3, "check_val_every_n_epoch": 2})",
       "TTTT|TTTTVV|TTTT|"},
      {R"({"max_epochs": 9, "fast_dev_run": true})", "TV|"},
      {R"({"max_epochs": 9, "fast_dev_run": 2})", "TTVV|"},
      {R"({"max_epochs": 2, "overfit_batches": 1})", "TV|TV|"},
      {R"({"max_epochs": 9, "max_time": 0, "min_epochs": 1})", "TTTTVV|"},
  }));
  CAPTURE(settings);
  Tracing model;
  Trainer(with_trainer(settings)).fit(model, ones(4), ones(2));
  CHECK(model.trace == trace);
}

TEST_CASE("a request to stop waits for min_epochs and min_steps") {
  const auto [settings, trace] = GENERATE(table<std::string, std::string>({
      {R"({"max_epochs": 9})", "T|"},
      {R"({"max_epochs": 9, "min_epochs": 2})", "TT|TT|"},
      {R"({"max_epochs": 9, "min_steps": 3})", "TT|T|"},
  }));
  Tracing model;
  model.wants_to_stop = true;
  Trainer(with_trainer(settings)).fit(model, ones(2));
  CHECK(model.trace == trace);
}

TEST_CASE("max_time ends a stream that never does") {
  Scalar model;
  Trainer(with_trainer(R"({"max_time": "00:00:00:01"})"))
      .fit(model, stream_of_ones(-1));
  CHECK(model.value() < 0);
}

TEST_CASE("a stream of unknown length trains as a loader does") {
  Tracing model;
  Trainer(with_trainer(R"({"max_epochs": 2, "accumulate_grad_batches": 2})"))
      .fit(model, stream_of_ones(5), stream_of_ones(1));
  CHECK(model.trace == "TTTTTV|TTTTTV|");
  CHECK(model.value() == -6);
}

TEST_CASE(
    "overfit_batches repeats the same batches, and fast_dev_run writes "
    "nothing") {
  const TempDir root;
  const levin::TensorLoader data({{"x", torch::arange(1, 51, torch::kDouble)}},
                                 {.shuffle = true});
  Scalar model;
  Trainer(with_trainer(R"({"max_epochs": 3, "overfit_batches": 2})"))
      .fit(model, data);
  CHECK(model.value() == -9);

  Trainer(descending_in(root, R"({"trainer": {"fast_dev_run": true}})"))
      .fit(model, data);
  CHECK(fs::is_empty(root.path()));
}

TEST_CASE(
    "the sanity check leaves no trace in the results or the random draws") {
  const auto fit = [](std::string_view settings) {
    Trainer trainer(with_trainer(settings));
    Scalar model;
    model.step = [&](const Batch&) {
      return Step{.loss =
                      model.w * torch::rand({}) * torch::rand_like(model.w)};
    };
    CHECK_FALSE(trainer.fit(model, ones(2), ones(2)).contains("val_loss"));
    return model.value();
  };
  CHECK(fit(R"({"check_val_every_n_epoch": 2, "num_sanity_val_steps": 2})") ==
        fit(R"({"check_val_every_n_epoch": 2})"));
}

TEST_CASE("validation puts each submodule's own mode back") {
  Scalar model;
  const auto frozen = model.register_module("frozen", torch::nn::Dropout());
  const auto live = model.register_module("live", torch::nn::Dropout());
  frozen->eval();
  std::vector<std::vector<bool>> modes;
  model.step = [&](const Batch&) {
    modes.push_back({frozen->is_training(), live->is_training(),
                     torch::GradMode::is_enabled()});
    return Step{.loss = model.w * 1};
  };

  const CapturedErrors warnings;
  Trainer(with_trainer(R"({"max_epochs": 2})")).fit(model, ones(1), ones(1));
  const std::vector training = {false, true, true};
  const std::vector validating = {false, false, false};
  CHECK(modes == std::vector{training, validating, training, validating});
  CHECK_THAT(
      warnings.text(),
      ContainsSubstring(R"(eval mode, and fit leaves them so: "frozen")"));
}

TEST_CASE("several validation loaders have values of their own") {
  Scalar model;
  const auto first = loader_of("[1, 3]");
  const auto second = loader_of("[10]");
  const auto results =
      Trainer(descending(R"({"metrics": [{"name": "global_average_loss"}]})"))
          .fit(model, ones(1), {first, second});
  CHECK(results.at("val_loss/dataloader_idx_0") == -2);
  CHECK(results.at("val_loss/dataloader_idx_1") == -10);
  CHECK(results.at("val_global_average_loss/dataloader_idx_1") == -10);
}

TEST_CASE("predict gives each sample once, in the data's order") {
  Scalar model;
  model.w.detach().fill_(2);
  const levin::TensorLoader data({{"x", numbers("[1, 2, 3, 4, 5]")}},
                                 {.batch_size = 2, .shuffle = true});
  const auto output = Trainer(quiet()).predict(model, data);
  CHECK(gap(output, numbers("[2, 4, 6, 8, 10]")) == 0);
  CHECK_FALSE(output.requires_grad());
}

TEST_CASE("test and predict keep to their limits") {
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.loss = batch["x"].mean(), .output = batch["x"]};
  };
  Trainer trainer(quiet(
      R"({"trainer": {"limit_test_batches": 2, "limit_predict_batches": 0.75}})"));
  const auto data = loader_of("[1, 2, 4, 8]");
  CHECK(trainer.test(model, data).at("test_loss") == 1.5);
  CHECK(gap(trainer.predict(model, data), numbers("[1, 2, 4]")) == 0);
}

TEST_CASE("a layer that setup() registers is refused, not left untrained") {
  struct Late : Scalar {
    void setup(Run& /*run*/) override {
      register_module("head", torch::nn::Linear(1, 1));
    }
  } model;
  CHECK_THROWS_WITH(Trainer(quiet()).fit(model, ones(1)),
                    ContainsSubstring(R"(setup() registered "head.weight")"));
}

TEST_CASE("under 64-true, a loader's workers always draw in float64") {
  const levin::DatasetLoader data(
      {.size = 200,
       .get =
           [](int64_t /*index*/, at::Generator& /*generator*/) {
             return Batch{{"x", torch::full({}, 0.1)}};
           }},
      {.batch_size = 1, .num_workers = 2});
  Scalar model;
  Trainer(descending(R"({"trainer": {"precision": "64-true"}})"))
      .fit(model, data);
  CHECK(model.value() == near(-20));
  CHECK(torch::ones({}).scalar_type() == torch::kFloat);
}

TEST_CASE(
    "a torch::data loader repeats its batches to overfit, and tells its batch "
    "size") {
  const auto loader = [](size_t batch_size) {
    return levin::from_torch_loader(
        torch::data::make_data_loader(
            torch::data::datasets::TensorDataset(torch::arange(100.0)),
            batch_size),
        [](const auto& examples) {
          return Batch{{"x", examples[0].data.view({1})}};
        });
  };
  std::set<double> seen;
  Scalar model;
  model.step = [&](const Batch& batch) {
    seen.insert(batch["x"].item<double>());
    return Step{.loss = model.w * 1};
  };

  const TempDir root;
  const auto config = writing_to(
      root.path(),
      R"({"trainer": {"max_epochs": 5, "overfit_batches": 2, "resume": "auto"}})");
  Trainer(config).fit(model, loader(1));
  CHECK(seen.size() == 2);
  CHECK_THROWS_WITH(
      Trainer(config).fit(model, loader(3)),
      ContainsSubstring("batch_size: 1 in the checkpoint, 3 now"));
}

TEST_CASE("predict keeps a batch of one whose dimension the model squeezed") {
  const auto* values = GENERATE("[[1], [2], [3]]", "[[1, 2], [3, 4], [5, 6]]");
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.output = batch["x"].squeeze()};
  };
  CHECK(Trainer(quiet())
            .predict(model, loader_of(values, 2))
            .equal(numbers(values).squeeze()));

  // One number for a whole batch is not a prediction for each sample.
  model.step = [](const Batch& batch) {
    return Step{.output = batch["x"].mean()};
  };
  CHECK_THROWS_WITH(Trainer(quiet()).predict(model, loader_of(values, 2)),
                    ContainsSubstring("cannot join"));
}

TEST_CASE("predict keeps the samples of a masked batch apart") {
  Scalar model;
  model.step = [](const Batch& batch) {
    return Step{.output = batch["x"] * 10, .mask = batch["x"] > 0};
  };
  const levin::StreamLoader batches([](const levin::Pass&) -> levin::NextBatch {
    return [position = 0]() mutable -> std::optional<Batch> {
      const std::array texts = {"[[1, 0], [2, 3]]", "[[4, 5, 6], [0, 0, 0]]"};
      return position < 2
                 ? std::optional(Batch{{"x", numbers(texts.at(position++))}})
                 : std::nullopt;
    };
  });
  CHECK(gap(Trainer(quiet()).predict(model, batches).nan_to_num(-1),
            numbers(
                "[[10, -1, -1], [20, 30, -1], [40, 50, 60], [-1, -1, -1]]")) ==
        0);
}
