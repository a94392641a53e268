#include "support/noisy_model.h"
#include "support/training.h"

using namespace testing;

namespace {

/// Written by tests/app/noisy_run.cpp with --trainer.max_steps=5, which is two
/// batches into the second of three epochs of seven.
fs::path old_checkpoint() {
  return source_dir() / "tests/frozen/format_1.ckpt";
}

Options noisy_config(const TempDir& root) {
  return Options::load(source_dir() / "tests/support/noisy_model.json")
      .with("trainer.default_root_dir", root.path().string());
}

}  // namespace

TEST_CASE("plugins built against the first release load and work") {
  const TempDir root;
  const auto registry = levin::Registry().add_path(
      build_dir() / "tests/frozen/frozen_plugins.so");
  const auto config = descending_in(root, R"({
    "trainer": {"resume": "auto"},
    "regularizers": [{"name": "old_regularizer", "weight": 10, "options": {"slope": 3}}],
    "losses": [{"name": "old_loss", "weight": 100}],
    "metrics": [{"name": "old_metric"}],
    "callbacks": [{"name": "old_callback"}]})");
  const auto data = loader_of("[1, 3]", 2);

  Scalar model;
  const auto results = Trainer(config, registry).fit(model, data);
  CHECK(model.value() == -(2 + (10 * 3 * 2) + (100 * 4)));
  CHECK(results.at("train_old_regularizer/copy") == 4);
  CHECK(results.at("train_old_regularizer/items") == 2);
  CHECK(results.at("train_old_metric") == 8);
  CHECK(results.at("heaviest") == 100);
  CHECK(fs::exists(root / "version_0/asked_for.ckpt"));

  const CapturedErrors notices;
  Trainer longer(config.with("trainer.max_epochs", "2"), registry);
  CHECK(longer.fit(model, data).at("train_old_loss/updates") == 2);
}

TEST_CASE("the first release's checkpoint goes on like an unbroken run") {
  const CapturedErrors notices;
  const auto fit = [](const std::string& resume, int64_t batches) {
    const TempDir root;
    Trainer trainer(noisy_config(root).with("trainer.resume", resume));
    NoisyData data;
    NoisyModel model;
    model.batches_until_failure = batches;
    trainer.fit(model, data);
    CHECK(model.batches_until_failure == 0);
    return model.named_parameters();
  };

  const TempDir folder;
  fs::copy(old_checkpoint(), folder.path());
  const auto resumed = fit(folder / old_checkpoint().filename(), 12);
  const auto unbroken = fit("null", 21);

  // Another processor rounds otherwise. A step moves these by about 0.005.
  for (const auto* name : {"net.0.weight", "net.3.weight", "critic.0.weight"}) {
    CHECK(gap(resumed[name], unbroken[name]) < 1e-4);
  }
  CHECK_THAT(notices.text(), !ContainsSubstring("warning"));
}
