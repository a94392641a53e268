#include <csignal>

#include "noisy_run.h"

using namespace testing;

namespace {

fs::path example(const std::string& name) {
  return build_dir() / "examples" / name / name;
}

fs::path example_config(const std::string& name) {
  return source_dir() / "examples" / name / "config.json";
}

}  // namespace

TEST_CASE("the classifier learns through plugins that it does not link") {
  const TempDir root;
  const auto fit = [&](const std::string& more) {
    return run({example("fashion_mnist"), "fit", "test", "--config",
                example_config("fashion_mnist"),
                "--trainer.default_root_dir=" + root.path().string(),
                "--data.batch_size=32", more});
  };
  const auto with = fit("--seed=7");
  const auto without = fit("--regularizers=[]");
  CHECK(printed(with, "test_accuracy") > 0.9);
  CHECK(printed(with, "train_gradient_penalty") > 0);
  CHECK(printed(with, "test_loss") != printed(without, "test_loss"));
  CHECK_THAT(without.out, !ContainsSubstring("gradient_penalty"));

  const auto libraries = run({"ldd", example("fashion_mnist")}).out;
  CHECK_THAT(libraries,
             ContainsSubstring("liblevin") && !ContainsSubstring("plugins/"));
  CHECK(read(example("fashion_mnist")).find("gradient_penalty") ==
        std::string::npos);
}

TEST_CASE("own_loop learns, and ends alike when it is stopped in between") {
  const TempDir folder;
  const auto play = [&](const std::string& file, int rounds) {
    return run({example("own_loop"), example_config("own_loop"),
                "--data.checkpoint=" + (folder / file).string(),
                "--data.rounds=" + std::to_string(rounds)});
  };
  CHECK(printed(play("broken.ckpt", 3), "episode_length") < 50);
  const auto resumed = play("broken.ckpt", 40);
  CHECK(printed(resumed, "episode_length") > 120);
  CHECK_THAT(resumed.err, ContainsSubstring("going on from round 3"));

  CHECK(play("whole.ckpt", 40).out == resumed.out);
  const auto weight = [&](const std::string& file) {
    return levin::read_safetensors(folder / file)["net.0.weight"];
  };
  CHECK(weight("whole.ckpt").equal(weight("broken.ckpt")));
}

TEST_CASE("pinn, compiled, comes close to the exact solution") {
  const TempDir root;
  const Outcome outcome =
      run({example("pinn"), "fit", "test", "--config", example_config("pinn"),
           "--trainer.default_root_dir=" + root.path().string(),
           "--trainer.compile=strict", "--trainer.max_epochs=2"});
  CHECK(printed(outcome, "test_loss") < 0.05);
}

TEST_CASE("gaussians fits its picture, and ends alike when it is killed") {
  const TempDir folder;
  const auto command = [&](const std::string& root) {
    return std::vector<std::string>{
        example("gaussians"), example_config("gaussians"),
        "--trainer.compile=strict", "--trainer.max_steps=350",
        "--trainer.default_root_dir=" + (folder / root).string()};
  };
  const Outcome whole = run(command("whole"));
  CHECK(printed(whole, "psnr") > 20);
  CHECK(printed(whole, "gaussians") > 50);

  Process broken(command("broken"));
  const fs::path log = folder / "broken/version_0/metrics.csv";
  wait_until([&] {
    return fs::exists(log) && read(log).find(",249,") != std::string::npos;
  });
  broken.signal(SIGKILL);
  REQUIRE(broken.wait().status == -SIGKILL);

  const Outcome resumed = run(command("broken"));
  CHECK_THAT(resumed.err, !ContainsSubstring("step 100:"));
  CHECK(resumed.out == whole.out);
  CHECK(read(folder / "broken/version_0/gaussians.png") ==
        read(folder / "whole/version_0/gaussians.png"));
}
