// The programs and configs in contract/ must work unchanged in every release.
#include "noisy_run.h"

using namespace testing;

namespace {

fs::path contract(const std::string& name) {
  return source_dir() / "tests/app/contract" / name;
}

}  // namespace

TEST_CASE("the contract's module runs with the contract's config and plugin") {
  const TempDir folder;
  fs::copy(contract("config.json"), folder.path());
  const auto outcome =
      run({build_dir() / "tests/contract_module"}, folder.path());
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  for (const auto* name : {"confidence", "train_gradient_penalty",
                           "val_accuracy", "val_global_average_loss"}) {
    CHECK_FALSE(logged(folder / "runs/version_0", name).empty());
  }

  fs::copy(build_dir() / "tests/app/my_plugins", folder / "my_plugins");
  folder.write("config.json",
               json(read(contract("config.json")))
                   .with("trainer.resume", "null")
                   .with("regularizers", R"([{"name": "confidence"}])")
                   .to_json());
  CHECK(run({build_dir() / "tests/contract_module"}, folder.path()).status ==
        0);
  CHECK_FALSE(
      logged(folder / "runs/version_1", "train_confidence/top").empty());
}

TEST_CASE("the contract's generator trains on its output alone") {
  struct Forger : Scalar {
    Forger() { offer("critic", critic); }
    torch::nn::Linear critic{1, 1};
  };
  Trainer trainer(quiet(R"({"trainer": {"precision": "64-true"}})")
                      .merged(Options::load(contract("generator.json"))));
  Forger model;
  model.step = [&](const Batch& batch) {
    return Step{.output = model.w * batch["x"]};
  };
  const double slope = model.critic->weight.item<double>();
  trainer.fit(model, loader_of("[[1], [2]]", 2));

  // Adam's first step is as long as its rate.
  CHECK(std::abs(model.value()) == near(0.001, 1e-7));
  CHECK(std::abs(model.critic->weight.item<double>() - slope) ==
        near(0.0001, 1e-7));
}
