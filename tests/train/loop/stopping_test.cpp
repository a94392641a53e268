// A signal stops a fit within a batch, wherever the fit is.
#include <csignal>
#include <thread>

#include "support/noisy_model.h"
#include "support/training.h"

using namespace testing;

TEST_CASE("a signal cuts a validation short, and the resumed fit repeats it") {
  struct Signalled : NoisyModel {
    void on_validation_batch_end(Run&, const Step&, const Batch&) override {
      if (++validated == signal_after) {
        std::raise(SIGTERM);
      }
    }
    int validated = 0;
    int signal_after = 0;
  };
  const auto fit = [](const TempDir& root, int signal_after) {
    Trainer trainer(
        Options::load(source_dir() / "tests/support/noisy_model.json")
            .with("trainer.default_root_dir", root.path().string())
            .with("trainer.limit_val_batches", "5"));
    auto model = std::make_shared<Signalled>();
    model->signal_after = signal_after;
    NoisyData data;
    trainer.fit(*model, data);
    return model;
  };

  // These are in the sanity check, in the middle of a window and at its end.
  const int batch = GENERATE(1, 4, 9);
  const CapturedErrors notices;
  const TempDir unbroken;
  const TempDir broken;
  CHECK(fit(broken, batch)->validated == batch);
  CHECK(weight_gap(*fit(broken, 0), *fit(unbroken, 0)) == 0);
  CHECK(logged_rows(broken / *files_in(broken.path()).rbegin()) ==
        logged_rows(unbroken / "version_0"));
}

TEST_CASE("a signal cuts the replay of a stream short") {
  int made = 0;
  int signal_at = -1;
  const levin::StreamLoader stream([&](const levin::Pass&) -> levin::NextBatch {
    return [&, position = 0]() mutable {
      if (++made == signal_at) {
        std::this_thread::sleep_for(std::chrono::seconds(2));
        std::raise(SIGTERM);
      }
      return Batch{{"x", numbers("[1]") * ++position}};
    };
  });
  const TempDir root;
  const CapturedErrors notices;
  const auto fit = [&](const char* steps) {
    made = 0;
    Scalar model;
    Trainer(descending_in(root, R"({"trainer": {"resume": "auto"}})")
                .with("trainer.max_steps", steps))
        .fit(model, stream);
    return model.value();
  };

  fit("10");
  signal_at = 3;
  CHECK(fit("12") == -55);
  CHECK(made == 3);
  CHECK_THAT(notices.text(),
             ContainsSubstring("replaying the stream: batch 3 of 10"));
  signal_at = -1;
  CHECK(fit("12") == -(55 + 11 + 12));
}
