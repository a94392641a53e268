// levin plugins check, for loggers. They are taken through a short fit.
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <system_error>

#include <fmt/format.h>

#include <levin/app/stepper.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/module.h>

#include "check.h"
#include "plugin_call.h"

namespace levin::tool {
namespace {

class ScratchFolder {
 public:
  ScratchFolder() {
    std::string name = std::filesystem::temp_directory_path() / "levin-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) {
      throw std::system_error(errno, std::generic_category(), name);
    }
    path = name;
  }
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  ~ScratchFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::filesystem::path path;
};

/// Logs one of everything, with the names and values that are easily forgotten.
class TalkativeModel final : public Module {
 public:
  Step training_step(const Batch& batch) override {
    log("a/b, \"c\"", 1.5);
    log("not_a_number", NAN);
    log("infinite", -INFINITY);
    return {.loss = weight_.sub(batch["x"]).square().mean()};
  }

  void on_train_batch_end(Run& run, const Step& /*step*/,
                          const Batch& /*batch*/) override {
    run.log_image("grey", at::ones({4, 6}).div(2));
    run.log_image("samples/colour", at::ones({3, 4, 6}, at::kByte));
    run.log_histogram("weights", weight_.detach());
    run.log_text("sample", "two lines,\nwith \"quotes\" and <b>ü</b>");
  }

  // The loggers' setup() comes before this one.
  void setup(Run& /*run*/) override { is_set_up = true; }

  bool is_set_up = false;

 private:
  at::Tensor weight_ = register_parameter("weight", at::arange(3.0));
};

Stepper start_fit(TalkativeModel& model, const Candidate& candidate,
                  const std::filesystem::path& folder) {
  const Options config =
      Options::parse(R"({"seed": 1, "trainer": {"accelerator": "cpu",
                         "log_every_n_steps": 1}})")
          .with("trainer.default_root_dir", folder.string())
          .with("trainer.logger", "[" + candidate.spec().to_json() + "]");
  return Stepper(model, config, candidate.registry(), Group());
}

void take_steps(Stepper& stepper) {
  for (int step = 0; step < 3; ++step) {
    stepper.step({{"x", at::ones({2, 3})}});
  }
  stepper.end_epoch();
}

StateDict saved_callbacks(Stepper& stepper, const std::filesystem::path& file) {
  stepper.save(file);
  return detail::read_checkpoint(file).entry(detail::kCallbacksEntry);
}

}  // namespace

bool check_logger(const Candidate& candidate) {
  constexpr std::string_view kTakesFit =
      "it takes a fit's values, images, histograms and texts, with no network";
  const ScratchFolder folder;
  const auto checkpoint = folder.path / "first.ckpt";

  // A logger may have nowhere to write to until it is given options.
  TalkativeModel model;
  std::optional<Stepper> first;
  try {
    first = start_fit(model, candidate, folder.path);
  } catch (const std::exception& error) {
    const bool has_refused =
        !model.is_set_up && message_of(error).starts_with(fmt::format(
                                "logger \"{}\"", candidate.factory.name));
    if (!has_refused || !options_of(candidate.arguments).keys().empty()) {
      return passes(kTakesFit, [] { throw; });
    }
    std::cout << fmt::format("  skip  {}: its setup() needs --options: {}\n",
                             kTakesFit, message_of(error));
    return true;
  }

  StateDict before;
  const auto fit = [&] {
    take_steps(*first);
    before = saved_callbacks(*first, checkpoint);
    first->finish();
  };
  const auto resume = [&] {
    first.reset();
    TalkativeModel other;
    Stepper second = start_fit(other, candidate, folder.path);
    second.load(checkpoint);
    check_came_back(before,
                    saved_callbacks(second, folder.path / "second.ckpt"));
    take_steps(second);
    second.finish();
  };
  return passes(kTakesFit, fit) &&
         passes("it goes on from that fit's checkpoint", resume);
}

}  // namespace levin::tool
