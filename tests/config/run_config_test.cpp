#include <levin/train/checkpoint/checkpoint_file.h>

#include "support/training.h"

using namespace testing;

TEST_CASE("all that needs no model is checked when the Trainer is made") {
  const auto [mistake, place] = GENERATE(table<std::string, std::string>({
      {R"({"optimizer": {"options": {"lr": -1}}})", "optimizer.options.lr"},
      {R"({"optimizer": {"groups": [{"parameters": "w", "options": {"rate": 1}}]}})",
       "optimizer.groups[0].options.rate"},
      {R"({"optimizer": {"groups": [{"options": {}}]}})",
       "optimizer.groups[0].parameters"},
      {R"({"lr_scheduler": {"name": "cosine"}})", "lr_scheduler.options.T_max"},
      {R"({"regularizers": [{"name": "l2", "every_n_steps": 0}]})",
       "regularizers[0].every_n_steps"},
      {R"({"metrics": [{"name": "accuracy", "stages": ["fit"]}]})",
       "metrics[0].stages"},
      {R"({"metrics": [{"name": "l2", "weight": 1}]})", "metrics[0].name"},
      {R"({"plugin_path": ["."], "metrics": [{"name": "mine"}]})",
       "plugin_path"},
      {R"({"callbacks": [{"name": "ema", "weight": 1}]})",
       "callbacks[0].weight"},
  }));
  CHECK_THROWS_WITH(Trainer(quiet(mistake)), ContainsSubstring(place + ": "));
}

TEST_CASE("a mistake that needs the model to show leaves no run folder") {
  const auto [mistake, place] = GENERATE(table<std::string, std::string>({
      {R"({"regularizers": [{"name": "l2", "options": {"lamda": 1}}]})",
       "regularizers[0].options.lamda"},
      {R"({"optimizer": {"groups": [{"parameters": "bias"}]}})",
       "optimizer.groups[0].parameters"},
      {R"({"lr_scheduler": {"name": "one_cycle", "options": {"max_lr": [1, 2]}}})",
       "lr_scheduler.options.max_lr"},
  }));
  const TempDir root;
  Scalar model;
  Trainer trainer(writing_to(root.path(), mistake));
  CHECK_THROWS_WITH(trainer.fit(model, ones(2)),
                    ContainsSubstring(place + ": "));
  CHECK(fs::is_empty(root.path()));
  CHECK_FALSE(trainer.log_dir());
}

TEST_CASE("the saved config does not depend on what hooks read later") {
  class Reader : public Scalar {
    void on_train_start(Run& run) override {
      run.config()["model"].get("read_late", 1);
    }
  };
  const TempDir root;
  Reader model;
  Trainer(writing_to(root.path())).fit(model, ones(1));

  const std::string written = read(root / "version_0/config.json");
  const auto checkpoint =
      levin::detail::read_checkpoint(root / "version_0/checkpoints/last.ckpt");
  CHECK(checkpoint.metadata.at("levin.config") + "\n" == written);
  CHECK_THAT(written, !ContainsSubstring("read_late"));
}

TEST_CASE("max_epochs: null is the same as leaving the key out") {
  const auto planned_epochs = [](const char* max_epochs) {
    class Asking : public Scalar {
     public:
      void on_train_start(Run& run) override {
        epochs = run.max_epochs();
        run.request_stop();
      }
      std::optional<int64_t> epochs;
    } model;
    Trainer(quiet().with("trainer.max_epochs", max_epochs)).fit(model, ones(1));
    return model.epochs;
  };
  const CapturedErrors warnings;
  CHECK(planned_epochs("null") == 1000);
  CHECK(planned_epochs("-1") == std::nullopt);
}
