#include <regex>

#include <fcntl.h>
#include <unistd.h>

#include "noisy_run.h"

using namespace testing;

namespace {

/// What a command writes to standard error when that is a terminal.
std::string errors_on_terminal(std::vector<std::string> command) {
  const int screen = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((screen >= 0 && unlockpt(screen) == 0));
  command.insert(command.begin(),
                 {"sh", "-c", R"("$@" 2>"$0")", ptsname(screen)});
  const Process process(command);

  // Reading fails once the command has closed its end.
  std::string text;
  std::array<char, 4096> buffer{};
  for (ssize_t size = 0;
       (size = ::read(screen, buffer.data(), buffer.size())) > 0;) {
    text.append(buffer.data(), size);
  }
  close(screen);
  return text;
}

}  // namespace

TEST_CASE("later commands find the fit's checkpoint") {
  const TempDir root;
  CHECK_THAT(run(noisy_run(root, {"test"})).err,
             ContainsSubstring("holds no checkpoint"));

  const auto together = run(noisy_run(root, {"fit", "test"}));
  CHECK(printed(together, "test_loss") ==
        near(printed(together, "test_global_average_loss"), 1e-5));

  // The model adds noise, so only an untrained one would be far off.
  const auto later = run(noisy_run(
      root, {"validate", "predict", "--output", root / "out.safetensors"}));
  CHECK(printed(later, "val_loss") == near(printed(together, "val_loss"), 0.2));
  CHECK(levin::read_safetensors(root / "out.safetensors")["output"].sizes() ==
        at::IntArrayRef{52, 4});
}

TEST_CASE("a file that predict cannot write shows before the fit") {
  const TempDir root;
  const auto file = root.write("a file", "");
  const auto outcome =
      run(noisy_run(root, {"fit", "predict", "--output", file / "out"}));
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, ContainsSubstring(file.string()));
  CHECK(files_in(root.path()) == FileNames{"a file"});
}

TEST_CASE(
    "--print-config shows what later files and flags made of the config") {
  const TempDir root;
  const auto later = root.write(
      "later one é.json", R"({"trainer": {"max_epochs": 5, "max_steps": 6}})");
  const auto outcome =
      run(noisy_run(root, {"fit", "--config", later, "--trainer.max_steps", "7",
                           "--print-config"}));
  const Options trainer = json(outcome.out)["trainer"];
  CHECK(trainer.get<int>("accumulate_grad_batches") == 2);
  CHECK(trainer.get<int>("max_epochs") == 5);
  CHECK(trainer.get<int>("max_steps") == 7);
  CHECK(files_in(root.path()) == FileNames{"later one é.json"});
}

TEST_CASE("a mistake gives one message and a failing exit status") {
  const auto [word, status, message] =
      GENERATE(table<std::string, int, std::string>({
          {"--config=missing.json", 1, "missing.json"},
          {"--config=broken.json", 1, "broken.json: line 2"},
          {"--trainer.max_epoch=1", 1, R"(Did you mean "max_epochs")"},
          {"--model.width=1", 1, "model.width"},
          {"--losses[0].options.real_field=image", 1, R"(field "image")"},
          {"--print_config", 2, R"(Did you mean "--print-config")"},
          {"--output=out.safetensors", 2, "only predict"},
          {"train", 2, "train"},
      }));
  const TempDir root;
  root.write("broken.json", "{\n\"seed\" 1}");
  const auto outcome = run(noisy_run(root, {"fit", word}), root.path());
  CHECK(outcome.status == status);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, ContainsSubstring(message));
  CHECK(std::ranges::count(outcome.err, '\n') <= 2);
}

TEST_CASE("the progress bar is live on a terminal, and plain lines elsewhere") {
  const TempDir root;
  const auto command = noisy_run(
      root,
      {"fit", "--trainer.enable_progress_bar=true", "--trainer.resume=null"});
  const auto piped = run(command).err;
  CHECK_THAT(piped, ContainsSubstring("Epoch 3/3  7/7"));
  CHECK(piped.find_first_of("\r\x1b") == std::string::npos);

  const auto on_terminal = [&](const std::string& no_color) {
    std::vector<std::string> words = {"env", "TERM=xterm",
                                      "NO_COLOR=" + no_color};
    words.insert(words.end(), command.begin(), command.end());
    return errors_on_terminal(words);
  };
  const std::regex colour("\x1b\\[[0-9;]+m");
  CHECK(std::regex_search(on_terminal(""), colour));
  const auto plain = on_terminal("1");
  CHECK_FALSE(std::regex_search(plain, colour));
  CHECK_THAT(plain, ContainsSubstring("\rEpoch 3/3") &&
                        ContainsSubstring("▁") &&
                        ContainsSubstring("\nglobal_average_loss"));
}

TEST_CASE("a command that has no loader shows before the fit") {
  class TrainingOnly : public levin::DataModule {
    std::unique_ptr<levin::Loader> train_dataloader() override {
      return std::make_unique<levin::TensorLoader>(ones(1));
    }
    std::unique_ptr<levin::Loader> test_dataloader() override {
      return train_dataloader();
    }
  };
  const TempDir root;
  const auto config =
      root.write("config.json", writing_to(root / "runs").to_json());
  const CapturedErrors errors;
  const auto fit_and = [&](const char* command) {
    const std::array words = {"prog", "fit", command, "--config",
                              config.c_str()};
    return levin::cli<Scalar, TrainingOnly>(words.size(), words.data());
  };

  CHECK(fit_and("predict") == 1);
  CHECK(fit_and("validate") == 1);
  CHECK_THAT(errors.text(),
             ContainsSubstring("does not override predict_dataloader") &&
                 ContainsSubstring("does not override val_dataloader"));
  CHECK_FALSE(fs::exists(root / "runs"));
  CHECK(fit_and("test") == 0);
}
