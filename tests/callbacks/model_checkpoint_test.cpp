#include "support/training.h"

using namespace testing;

namespace {

Options saving(const TempDir& root, std::string_view trainer,
               std::string_view options) {
  return descending_in(root, R"({"callbacks": [{"name": "model_checkpoint"}]})")
      .with("callbacks[0].options", options)
      .merged(Options().with("trainer", trainer));
}

}  // namespace

TEST_CASE("by default the newest state is kept, beside the resolved config") {
  const TempDir root;
  Scalar model;
  Trainer(descending_in(root, R"({"trainer": {"max_epochs": 3}})"))
      .fit(model, ones(2));
  CHECK(files_in(root / "version_0/checkpoints") ==
        FileNames{"epoch=2-step=6.ckpt", "last.ckpt"});

  const auto resolved = Options::load(root / "version_0/config.json");
  CHECK(resolved["trainer"].get<int>("log_every_n_steps") == 50);
  Scalar again;
  Trainer(resolved).fit(again, ones(2));
  CHECK(again.value() == -6);
}

TEST_CASE("the top k are kept, and last.ckpt is the newest all the same") {
  const TempDir root;
  Scripted model({3, 1, NAN, 2, 2, 5});
  Trainer trainer(saving(
      root, R"({"max_epochs": 6})",
      R"({"monitor": "val_loss", "save_top_k": 2, "filename": "{epoch}-{val_loss:.1f}"})"));
  trainer.fit(model, ones(1), ones(1));

  const auto folder = root / "version_0/checkpoints";
  CHECK(files_in(folder) == FileNames{"epoch=1-val_loss=1.0.ckpt",
                                      "epoch=3-val_loss=2.0.ckpt",
                                      "last.ckpt"});
  CHECK(saved_weight(folder / "last.ckpt") == -6);
  trainer.restore(model, trainer.best_checkpoint());
  CHECK(model.value() == -2);
}

TEST_CASE("checkpoints come every n steps, epochs or seconds") {
  const auto [interval, steps] = GENERATE(table<std::string, std::set<double>>({
      {R"({"every_n_train_steps": 4})", {4, 8, 9}},
      {R"({"every_n_epochs": 2})", {6, 9}},
      {R"({"train_time_interval": 0})", {1, 2, 3, 4, 5, 6, 7, 8, 9}},
      {R"({"train_time_interval": "01:00:00:00"})", {9}},
  }));
  const TempDir root;
  Scalar model;
  Trainer(saving(root, R"({"max_epochs": 3})", interval)
              .with("callbacks[0].options.save_top_k", "-1"))
      .fit(model, ones(3));

  std::set<double> saved;
  for (const auto& file :
       fs::directory_iterator(root / "version_0/checkpoints")) {
    saved.insert(-saved_weight(file));
  }
  CHECK(saved == steps);
}

TEST_CASE("the final state is saved when validation does not divide the run") {
  const TempDir root;
  Scripted model({1, 2});
  Trainer(saving(root, R"({"max_steps": 10, "val_check_interval": 4})",
                 R"({"monitor": "val_loss"})"))
      .fit(model, ones(20), ones(1));
  CHECK(saved_weight(root / "version_0/checkpoints/last.ckpt") == -10);
}

TEST_CASE("a save before any validation is neither named nor ranked as 0") {
  const TempDir root;
  Scripted model({7, 7});
  auto config =
      saving(root, "{}",
             R"({"every_n_train_steps": 2, "save_top_k": -1, "save_last": false,
                                       "filename": "{step}-{val_loss}"})");
  Trainer(config).fit(model, ones(2), ones(1));
  CHECK(files_in(root / "version_0/checkpoints") ==
        FileNames{"step=2-val_loss=none.ckpt"});

  Trainer(config.with("callbacks[0].options.monitor", "val_loss"))
      .fit(model, ones(3), ones(1));
  CHECK(files_in(root / "version_1/checkpoints") ==
        FileNames{"step=3-val_loss=7.ckpt"});
}

TEST_CASE("a filename's value that is never logged gets one warning") {
  const TempDir root;
  Scalar model;
  const CapturedErrors warnings;
  Trainer(saving(root, R"({"max_epochs": 2})",
                 R"({"filename": "{epoch}-{val_loss}-{val_los}"})"))
      .fit(model, ones(1), ones(1));
  CHECK(std::ranges::count(warnings.text(), '\n') == 1);
  CHECK_THAT(warnings.text(),
             ContainsSubstring("callbacks[0].options.filename") &&
                 ContainsSubstring(R"(Did you mean "val_loss")"));
}

TEST_CASE("a monitor that is never logged is an error") {
  const TempDir root;
  Scalar model;
  CHECK_THROWS_WITH(Trainer(saving(root, "{}", R"({"monitor": "val_los"})"))
                        .fit(model, ones(1), ones(1)),
                    ContainsSubstring("callbacks[0].options.monitor") &&
                        ContainsSubstring(R"(Did you mean "val_loss")"));
}
