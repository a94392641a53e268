#include <csignal>

#include "support/training.h"

using namespace testing;

namespace {

/// The numbers from 1 to 10 in each epoch, and a fit that takes their sum from
/// its weight.
struct SeekingStream {
  int made = 0;
  int signal_at = -1;
  TempDir root;

  levin::NextBatch start(levin::StateDict& position) {
    const int64_t first = position.empty() ? 1 : position.integer("next");
    return [this, &position, next = first]() mutable -> std::optional<Batch> {
      if (next > 10) {
        return std::nullopt;
      }
      if (++made == signal_at) {
        std::raise(SIGTERM);
      }
      position.set_integer("next", ++next);
      return Batch{{"x", numbers("[1]") * (next - 1)}};
    };
  }

  double fit(int steps, bool can_seek = true) {
    levin::StateDict unsaved;
    const levin::StreamLoader stream =
        can_seek ? levin::StreamLoader(
                       [this](const levin::Pass&, levin::StateDict& position) {
                         return start(position);
                       })
                 : levin::StreamLoader(
                       [&](const levin::Pass&) { return start(unsaved = {}); });
    made = 0;
    Scalar model;
    Trainer(descending_in(root, R"({"trainer": {"resume": "auto"}})")
                .with("trainer.max_epochs", "9")
                .with("trainer.max_steps", std::to_string(steps)))
        .fit(model, stream);
    return -model.value();
  }
};

}  // namespace

TEST_CASE("a stream that notes its position replays nothing") {
  const CapturedErrors notices;
  SeekingStream stream;
  CHECK(stream.fit(4) == 10);
  CHECK(stream.fit(6) == 21);
  CHECK(stream.made == 2);

  // The next epoch starts at the front again.
  CHECK(stream.fit(10) == 55);
  CHECK(stream.fit(13) == 55 + 6);
  CHECK(stream.made == 3);
  CHECK(stream.fit(14) == 55 + 10);
  CHECK(stream.made == 1);
}

TEST_CASE("a checkpoint without a position is replayed up to once") {
  const CapturedErrors notices;
  SeekingStream stream;
  CHECK(stream.fit(4, /*can_seek=*/false) == 10);

  // A replay that a signal cuts short goes on later from where it was.
  stream.signal_at = 2;
  CHECK(stream.fit(6) == 10);
  stream.signal_at = -1;
  CHECK(stream.fit(6) == 21);
  CHECK(stream.made == 4);

  CHECK(stream.fit(7) == 28);
  CHECK(stream.made == 1);

  // A position that has fallen behind is caught up with.
  CHECK(stream.fit(8, /*can_seek=*/false) == 36);
  CHECK(stream.fit(9) == 45);
}

TEST_CASE("two streams under one loader never take each other's position") {
  SeekingStream source;
  const auto counting_from = [&](int64_t first) {
    return levin::StreamLoader(
        [&source, first](const levin::Pass&, levin::StateDict& position) {
          if (position.empty()) {
            position.set_integer("next", first);
          }
          return source.start(position);
        });
  };

  struct Sum : levin::Loader {
    std::vector<levin::StreamLoader> streams;
    levin::NextBatch open(const levin::Pass& pass) const override {
      return [a = streams[0].open(pass), b = streams[1].open(pass)] {
        return Batch{{"x", a().value()["x"] + b().value()["x"]}};
      };
    }
  } sum;
  sum.streams = {counting_from(1), counting_from(5)};

  const CapturedErrors notices;
  Scalar model;
  for (const char* steps : {"2", "4"}) {
    Trainer(descending_in(source.root, R"({"trainer": {"resume": "auto"}})")
                .with("trainer.max_steps", steps))
        .fit(model, sum);
  }
  CHECK(-model.value() == (1 + 2 + 3 + 4) + (5 + 6 + 7 + 8));
}

TEST_CASE("a source that would also take a position is an ordinary one") {
  const auto source = ones(3);
  // NOLINTNEXTLINE(modernize-avoid-bind): it ignores further arguments
  const auto start =
      std::bind(&levin::Loader::open, &source, std::placeholders::_1);
  const levin::StreamLoader stream(start);
  const levin::NextBatch next = stream.open({.first_batch = 2});
  CHECK(next().has_value());
  CHECK_FALSE(next().has_value());
}
