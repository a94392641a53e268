#include <csignal>
#include <fstream>

#include <sys/stat.h>

#include "support/file_size_limit.h"
#include "support/training.h"

using namespace testing;

namespace {

Options in_background(const TempDir& root, std::string_view more = "{}") {
  return descending_in(root, R"({
      "trainer": {"checkpoint_in_background": true, "resume": "auto"},
      "callbacks": [{"name": "model_checkpoint", "options": {"every_n_train_steps": 1}}]})")
      .merged(json(more));
}

/// Calls a function after each batch.
class AfterBatches : public Scalar {
 public:
  void on_train_batch_end(levin::Run& run, const Step&, const Batch&) override {
    after(run);
  }

  std::function<void(levin::Run&)> after;
};

}  // namespace

TEST_CASE("training goes on while a checkpoint of the step before is written") {
  const TempDir root;
  const fs::path pipe = root / "slow/last.ckpt";
  fs::create_directory(pipe.parent_path());
  REQUIRE(::mkfifo(pipe.c_str(), 0600) == 0);

  // Nobody reads the pipe until the step after the save, so a fit that waited
  // for the file would never get there.
  AfterBatches model;
  model.after = [&](levin::Run& run) {
    if (run.global_step() == 3) {
      std::ofstream(root / "copy") << std::ifstream(pipe).rdbuf();
      fs::remove(pipe);
    }
  };
  Trainer(
      in_background(root, R"({"trainer": {"resume": null},
      "callbacks": [{"name": "model_checkpoint",
                     "options": {"every_n_train_steps": 2, "save_top_k": 0}}]})")
          .with("callbacks[0].options.dirpath", pipe.parent_path().string()))
      .fit(model, loader_of("[1, 2, 4]"));

  CHECK(levin::read_safetensors(root / "copy")["w"].item<double>() == -3);
  CHECK(levin::read_safetensors(pipe)["w"].item<double>() == -7);
}

TEST_CASE("the files of a run do not depend on who writes them") {
  const char* options = GENERATE(
      R"({"every_n_train_steps": 1, "save_top_k": 2, "monitor": "train_loss"})",
      R"({"every_n_train_steps": 1, "save_top_k": -1, "filename": "same"})");
  const auto files = [&](const char* is_in_background) {
    const TempDir root;
    Scalar model;
    Trainer(in_background(root)
                .with("callbacks[0].options", options)
                .with("trainer.checkpoint_in_background", is_in_background))
        .fit(model, loader_of("[1, 2, 4, -8, 16]"));

    std::map<std::string, double> weights;
    const fs::path folder = root / "version_0/checkpoints";
    for (const std::string& name : files_in(folder)) {
      weights[name] =
          levin::read_safetensors(folder / name)["w"].item<double>();
    }
    return weights;
  };
  CHECK(files("true").size() >= 3);
  CHECK(files("true") == files("false"));
}

TEST_CASE("a signal, an error or a request waits for the checkpoint") {
  const TempDir root;
  const CapturedErrors notices;
  const std::string event = GENERATE("signal", "error", "request");
  const fs::path last = root / "version_0/checkpoints/last.ckpt";
  const auto saved_in = [](const fs::path& path) {
    return levin::read_safetensors(path)["w"].item<double>();
  };

  AfterBatches model;
  model.after = [&](levin::Run& run) {
    if (event == "signal" && run.global_step() == 2) {
      std::raise(SIGTERM);
    } else if (event == "request" && run.global_step() == 2) {
      run.request_checkpoint(last);
    } else if (run.global_step() == 3) {
      CHECK((event == "error" || saved_in(last) == -3));
      throw std::runtime_error("planned");
    }
  };
  Trainer trainer(in_background(root));
  if (event == "signal") {
    trainer.fit(model, loader_of("[1, 2, 4]"));
  } else {
    CHECK_THROWS_WITH(trainer.fit(model, loader_of("[1, 2, 4]")), "planned");
  }
  CHECK(saved_in(last) == -3);
}

TEST_CASE("a checkpoint that fails in the background fails the fit") {
  const TempDir root;
  AfterBatches model;
  std::optional<FileSizeLimit> limit;
  model.after = [&](levin::Run& run) {
    if (run.global_step() == 2) {
      wait_until(
          [&] { return fs::exists(run.log_dir() / "checkpoints/last.ckpt"); });
      limit.emplace(1000);
    }
  };
  const CapturedErrors notices;
  CHECK_THROWS_WITH(
      Trainer(in_background(root)).fit(model, loader_of("[1, 2, 4]")),
      ContainsSubstring(".ckpt: cannot write"));
  limit.reset();
  CHECK(levin::read_safetensors(root / "version_0/checkpoints/last.ckpt")["w"]
            .item<double>() == -1);
}
