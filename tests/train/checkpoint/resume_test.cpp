#include "support/noisy_model.h"
#include "support/training.h"

using namespace testing;

TEST_CASE("a run that fails at any batch resumes to the same bits and rows") {
  const auto config =
      Options::load(source_dir() / "tests/support/noisy_model.json");
  const auto fit = [&](const TempDir& root, int64_t batches_until_failure) {
    Trainer trainer(
        config.with("trainer.default_root_dir", root.path().string()));
    NoisyData data;
    NoisyModel model;
    model.batches_until_failure = batches_until_failure;
    const auto results = trainer.fit(model, data);
    return std::pair(torch::nn::utils::parameters_to_vector(model.parameters()),
                     Row(results.begin(), results.end()));
  };

  const CapturedErrors notices;
  const TempDir unbroken;
  const auto [weights, results] = fit(unbroken, -1);

  // Three epochs of seven batches.
  for (int64_t batches = 1; batches < 21; ++batches) {
    CAPTURE(batches);
    const TempDir root;
    CHECK_THROWS_WITH(fit(root, batches), "the planned failure");
    const auto resumed = fit(root, -1);
    CHECK(resumed.first.equal(weights));
    CHECK(resumed.second == results);

    // Without a checkpoint yet, it starts anew in a new folder.
    const auto folder = root / *files_in(root.path()).rbegin();
    CHECK(read(folder / "metrics.csv") ==
          read(unbroken / "version_0/metrics.csv"));
    CHECK(files_in(folder / "checkpoints") ==
          files_in(unbroken / "version_0/checkpoints"));
  }
}
