// log_text, and the csv logger's file for it.
#include <nlohmann/json.hpp>

#include "loggers/messages.h"
#include "support/training.h"

using namespace testing;

namespace {

/// Logs "step N" after each training batch, and "tested" in a test.
class Narrator : public Scalar {
 public:
  void on_train_batch_end(Run& run, const Step&, const Batch&) override {
    run.log_text("story", "step " + std::to_string(run.global_step()));
  }
  void on_test_end(Run& run) override { run.log_text("story", "tested"); }
  void on_sanity_check_end(Run& run) override { run.log_text("story", "sane"); }
  Step test_step(const Batch& batch) override { return step(batch); }
};

using Texts = std::vector<std::string>;

/// A line that is not JSON comes back as it is.
Texts texts_in(const fs::path& folder) {
  Texts texts;
  std::istringstream lines(read(folder / "texts.jsonl"));
  for (std::string line; std::getline(lines, line);) {
    texts.push_back(nlohmann::json::accept(line)
                        ? nlohmann::json::parse(line)["text"].get<std::string>()
                        : line);
  }
  return texts;
}

}  // namespace

TEST_CASE("any text comes back from texts.jsonl") {
  const TempDir root;
  const std::string text = "=1+1,\"a\"\r\n\tλ\\" + std::string(1, '\0');
  Scalar model;
  levin::Stepper stepper(model, descending_in(root));
  stepper.step({{"x", numbers("[1]")}});
  stepper.step({{"x", numbers("[1]")}});
  stepper.run().log_text("a\"\nb", text);
  stepper.run().log_text("broken", "a\xE2(b");

  CHECK(texts_in(root / "version_0") == Texts{text, "a\uFFFD(b"});
  CHECK(read(root / "version_0/texts.jsonl")
            .starts_with(R"({"stage": "fit", "epoch": 0, "step": 1, )"
                         R"("name": "a\"\nb", "text": )"));
}

TEST_CASE("a sanity check logs no text, and a run without texts has no file") {
  const TempDir root;
  const auto config =
      descending_in(root, R"({"trainer": {"num_sanity_val_steps": 1}})");
  Narrator narrator;
  Trainer(config).fit(narrator, ones(1), ones(1));
  CHECK(texts_in(root / "version_0") == Texts{"step 1"});

  Scalar silent;
  Trainer(config).fit(silent, ones(1));
  CHECK(!fs::exists(root / "version_1/texts.jsonl"));
}

TEST_CASE("a resume cuts the texts back, but keeps a test's and a user's") {
  const TempDir root;
  const Messages messages;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"}})");
  Narrator model;
  {
    Trainer trainer(config);
    trainer.fit(model, ones(2));
    trainer.test(model, ones(1));
  }
  {
    // It goes past the checkpoint, and ends without another.
    levin::Stepper stepper(model, config.with("trainer.max_epochs", "2"));
    stepper.step({{"x", numbers("[1]")}});
  }
  const fs::path folder = root / "version_0";
  REQUIRE(texts_in(folder) == Texts{"step 1", "step 2", "tested", "step 3"});
  root.write("version_0/texts.jsonl", read(folder / "texts.jsonl") +
                                          "a note\n{\"stage\": \"test\", \"e");

  Trainer(config.with("trainer.max_epochs", "2")).fit(model, ones(2));
  CHECK(texts_in(folder) ==
        Texts{"step 1", "step 2", "tested", "a note", "step 3", "step 4"});
}

TEST_CASE("a Stepper that loads goes back in its texts") {
  const TempDir root;
  Narrator model;
  levin::Stepper stepper(model, descending_in(root));
  stepper.save(root / "start.ckpt");
  for (int round = 0; round < 2; ++round) {
    stepper.load(root / "start.ckpt");
    stepper.step({{"x", numbers("[1]")}});
    stepper.step({{"x", numbers("[1]")}});
    CHECK(texts_in(root / "version_0") == Texts{"step 1", "step 2"});
  }
}

TEST_CASE("a compiled step logs its text on every replay") {
  const TempDir root;
  Scalar model;
  levin::Stepper stepper(
      model, descending_in(root, R"({"trainer": {"compile": "strict"}})"));
  model.step = [&](const Batch& batch) {
    stepper.run().log_text("story", "again");
    return Step{.loss = (model.w * batch["x"]).mean()};
  };
  for (int i = 0; i < 8; ++i) {
    stepper.step({{"x", numbers("[1]")}});
  }
  CHECK(texts_in(root / "version_0") == Texts(8, "again"));
}

TEST_CASE("a test of an older checkpoint cuts no log back, under any label") {
  const TempDir root;
  Narrator model;
  Trainer trainer(descending_in(root, R"({
    "trainer": {"max_epochs": 2, "log_every_n_steps": 1, "logger": [
      {"name": "csv", "as": "table"}, {"name": "tensorboard", "as": "board"}]},
    "callbacks": [{"name": "model_checkpoint",
                   "options": {"save_top_k": -1, "filename": "{epoch}"}}]})"));
  trainer.fit(model, ones(1));
  const fs::path folder = root / "version_0";
  const fs::path events = folder / *files_in(folder).lower_bound("events");
  const std::string events_before = read(events);

  trainer.restore(model, folder / "checkpoints/epoch=0.ckpt");
  trainer.test(model, ones(1));
  CHECK(texts_in(folder) == Texts{"step 1", "step 2", "tested"});
  CHECK(logged(folder, "train_loss_step") == std::vector<double>{0, -1});
  CHECK(read(events) == events_before);
}
