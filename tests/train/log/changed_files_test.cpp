// A run whose files are moved, edited or out of room.
#include "support/file_size_limit.h"
#include "support/training.h"

using namespace testing;

namespace {

/// Does something once, after a step.
class AfterStep : public Scalar {
 public:
  AfterStep(int64_t step, std::function<void()> action)
      : step_(step), action_(std::move(action)) {}

  void on_train_batch_end(Run& run, const Step&, const Batch&) override {
    if (run.global_step() == step_) {
      action_();
    }
  }

 private:
  int64_t step_;
  std::function<void()> action_;
};

Options logging_each_step(const TempDir& root, int epochs) {
  return descending_in(root, R"({"trainer": {"logger": true, "resume": "auto",
                                             "log_every_n_steps": 1}})")
      .with("trainer.max_epochs", std::to_string(epochs));
}

}  // namespace

TEST_CASE("a run whose folder is taken away touches no other run's files") {
  const bool is_moved = GENERATE(true, false);
  const TempDir root;
  AfterStep model(3, [&] {
    if (is_moved) {
      fs::rename(root / "version_0", root / "baseline");
    } else {
      fs::remove_all(root / "version_0");
    }
    fs::create_directories(root / "version_0/checkpoints");
    root.write("version_0/checkpoints/last.ckpt", "another run's");
  });

  const CapturedErrors warnings;
  Trainer trainer(logging_each_step(root, 3));
  trainer.fit(model, ones(2));
  CHECK_THAT(warnings.text(),
             ContainsSubstring(is_moved ? "been moved" : "been deleted"));
  CHECK(files_in(root / "version_0") == FileNames{"checkpoints"});
  CHECK(read(root / "version_0/checkpoints/last.ckpt") == "another run's");

  const fs::path now = root / (is_moved ? "baseline" : "version_1");
  CHECK(fs::equivalent(*trainer.log_dir(), now));
  CHECK(saved_weight(now / "checkpoints/last.ckpt") == -6);
  CHECK(logged(now, "train_loss_step").size() == (is_moved ? 6 : 4));
}

TEST_CASE("auto resumes in a renamed folder, but not in a copy") {
  const bool is_copy = GENERATE(false, true);
  const TempDir root;
  const CapturedErrors notices;
  Scalar first;
  Trainer(logging_each_step(root, 1)).fit(first, ones(2));
  fs::copy(root / "version_0", root / "zero", fs::copy_options::recursive);
  if (!is_copy) {
    fs::remove_all(root / "version_0");
  }

  Scalar second;
  Trainer(logging_each_step(root, 2)).fit(second, ones(2));
  CHECK_THAT(notices.text(), ContainsSubstring("at step 2"));
  CHECK(saved_weight(root / "zero/checkpoints/last.ckpt") ==
        (is_copy ? -2 : -4));
  CHECK(logged(root / (is_copy ? "version_0" : "zero"), "train_loss_step") ==
        std::vector<double>{0, -1, -2, -3});
}

TEST_CASE("an edited log is continued if it can be, and else set aside") {
  const auto [edited, is_continued] = GENERATE(table<std::string, bool>(
      {{"\xEF\xBB\xBFstep,train_loss_step,epoch\n0,0,0\n1,-1.00E+00,0\n1,,0\n,,"
        "\n",
        true},
       {"epoch;step;train_loss_step\r\n0;0;0\r\n0;1;-1,0\r\n", false},
       {"epoch,step,train_loss_step\r\n0,0,0\r\n0,1,-1\r\n0,1,\r\nTry more",
        false},
       {"A good run\r\nepoch,step,train_loss_step\r\n0,0,0\r\n", false},
       {"epoch,step,train_loss_step,note\r\n0,0,0,\r\n0,1,-1,dip\r\n", false},
       {"epoch,step,train_loss_step\r\n0,0,0\r\n0,1,-1", false}}));
  CAPTURE(edited);
  const TempDir root;
  const CapturedErrors notices;
  Scalar model;
  Trainer(logging_each_step(root, 1)).fit(model, ones(2));
  root.write("version_0/metrics.csv", edited);
  Trainer(logging_each_step(root, 2)).fit(model, ones(2));

  const auto losses = logged(root / "version_0", "train_loss_step");
  if (is_continued) {
    CHECK(losses == std::vector<double>{0, -1, -2, -3});
  } else {
    CHECK(losses == std::vector<double>{-2, -3});
    CHECK(read(root / "version_0/metrics-1.csv") == edited);
    CHECK_THAT(notices.text(), ContainsSubstring("It is now metrics-1.csv"));
  }
}

TEST_CASE("a fit whose log runs out of room saves before it stops") {
  const char* logger = GENERATE("csv", "tensorboard");
  const TempDir root;
  const CapturedErrors notices;
  const Options config =
      logging_each_step(root, 1).with("trainer.logger", logger);
  Scalar model;
  {
    const FileSizeLimit limit(20'000);
    CHECK_THROWS_WITH(Trainer(config).fit(model, ones(2000)),
                      ContainsSubstring("cannot write: File too large"));
  }
  CHECK(model.value() < -100);
  CHECK(saved_weight(root / "version_0/checkpoints/last.ckpt") ==
        model.value());

  Trainer(config).fit(model, ones(2000));
  CHECK(model.value() == -2000);
}

TEST_CASE("an error in a save names the checkpoint, not its temporary file") {
  const TempDir root;
  Scalar model;
  levin::Stepper stepper(model, descending());
  const FileSizeLimit limit(100);
  CHECK_THROWS_WITH(
      stepper.save(root / "a.ckpt"),
      (root / "a.ckpt").string() + ": cannot write: File too large");
}

TEST_CASE("a log that gains many names ends up whole") {
  const TempDir root;
  Scalar model;
  int count = 0;
  model.step = [&](const Batch&) {
    model.log(c10::str("name", count / 2), count);
    ++count;
    return Step{.loss = model.w * 1};
  };
  Trainer(logging_each_step(root, 1)).fit(model, ones(600));

  const auto rows = logged_rows(root / "version_0");
  REQUIRE(rows.size() == 601);
  for (int step = 0; step < 600; ++step) {
    REQUIRE(rows[step].at(c10::str("name", step / 2)) == step);
  }
}

TEST_CASE("a large confusion matrix is one table, and no logged names") {
  const TempDir root;
  Scalar model;
  model.step = [&](const Batch& batch) {
    return Step{.loss = model.w * 1, .output = batch["x"]};
  };
  const Batch data = {{"x", torch::eye(200)},
                      {"y", torch::arange(200).flip(0)}};
  const auto results =
      Trainer(
          descending_in(root, R"({"metrics": [{"name": "confusion_matrix"}]})"))
          .fit(model, levin::TensorLoader(data, {.batch_size = 200}));

  CHECK(!results.find("train_confusion_matrix/0/0"));
  const auto table = levin::read_csv(
      root / "version_0/tables/train_confusion_matrix-step=0.csv",
      {.header = false});
  CHECK(table.numbers_except({}).equal(torch::eye(200).flip(0)));
}

TEST_CASE("a checkpoint does not grow with the number that are kept") {
  const TempDir root;
  Scalar model;
  Trainer(descending_in(root, R"({"trainer": {"max_epochs": 60}, "callbacks": [
      {"name": "model_checkpoint", "options": {"save_top_k": -1, "filename": "a"}}]})"))
      .fit(model, ones(1));

  const fs::path folder = root / "version_0/checkpoints";
  CHECK(files_in(folder).size() == 60 + 1);
  CHECK(saved_weight(folder / "a-v59.ckpt") == -60);
  CHECK(fs::file_size(folder / "a-v59.ckpt") <
        fs::file_size(folder / "a-v1.ckpt") + 64);
}

TEST_CASE("a resume finds its renamed folder, and not the one with its name") {
  const TempDir root;
  const TempDir elsewhere;
  const auto config = [&](int epochs) {
    return logging_each_step(root, epochs)
        .with(
            "callbacks",
            c10::str(R"([{"name": "model_checkpoint", "options": {"dirpath": )",
                     elsewhere.path(), "}}]"));
  };
  const CapturedErrors notices;
  Scalar model;
  Trainer(config(1)).fit(model, ones(2));
  fs::rename(root / "version_0", root / "baseline");
  Trainer(logging_each_step(root, 3)
              .with("trainer.resume", "null")
              .with("trainer.enable_checkpointing", "false"))
      .fit(model, ones(2));
  const std::string other_log = read(root / "version_0/metrics.csv");

  Trainer(config(2)).fit(model, ones(2));
  CHECK(read(root / "version_0/metrics.csv") == other_log);
  CHECK(logged_rows(root / "baseline").back().at("step") == 3);
}

TEST_CASE("a log that is emptied during the run gets its header again") {
  const TempDir root;
  AfterStep model(3, [&] { root.write("version_0/metrics.csv", ""); });
  const CapturedErrors warnings;
  Trainer(logging_each_step(root, 3)).fit(model, ones(2));
  CHECK(logged_rows(root / "version_0").back().at("step") == 5);
}

TEST_CASE("a best checkpoint that was deleted keeps no other out") {
  const TempDir root;
  AfterStep model(
      3, [&] { fs::remove(root / "version_0/checkpoints/best.ckpt"); });
  Trainer trainer(logging_each_step(root, 3).with("callbacks", R"([
      {"name": "model_checkpoint", "options":
          {"monitor": "val_loss", "mode": "max", "filename": "best"}}])"));
  trainer.fit(model, ones(2), ones(1));
  CHECK(fs::exists(root / "version_0/checkpoints/best.ckpt"));
}
