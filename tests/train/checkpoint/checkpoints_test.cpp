// Saving and finding checkpoints. tests/app kills real processes.

#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <levin/io/safetensors.h>

#include "support/file_size_limit.h"
#include "support/training.h"

using namespace testing;

namespace {

constexpr std::string_view kLast = "version_0/checkpoints/last.ckpt";

double fit_in(const TempDir& root, std::string_view more, int64_t batches = 2) {
  Scalar model;
  Trainer(descending_in(root, R"({"trainer": {"resume": "auto"}})")
              .merged(json(more)))
      .fit(model, ones(batches));
  return model.value();
}

/// Root may write anywhere, so this thread gives up that right for a while. It
/// cannot become another user, since a user namespace may have no other.
class WithoutRoot {
 public:
  WithoutRoot() {
    REQUIRE(::syscall(SYS_capget, &header_, before_.data()) == 0);
    auto fewer = before_;
    fewer[0].effective &= ~CAP_TO_MASK(CAP_DAC_OVERRIDE);
    REQUIRE(::syscall(SYS_capset, &header_, fewer.data()) == 0);
  }

  ~WithoutRoot() { ::syscall(SYS_capset, &header_, before_.data()); }

 private:
  __user_cap_header_struct header_{.version = _LINUX_CAPABILITY_VERSION_3,
                                   .pid = 0};
  std::array<__user_cap_data_struct, 2> before_{};
};

}  // namespace

TEST_CASE("a resumed fit goes on as far as the limits now allow") {
  const TempDir root;
  const CapturedErrors notices;
  CHECK(fit_in(root, "{}") == -2);
  CHECK(fit_in(root, "{}") == -2);
  CHECK(fit_in(root, R"({"trainer": {"max_epochs": 2}})") == -4);
  CHECK(fit_in(root, R"({"trainer": {"max_epochs": 9, "max_steps": 5}})") ==
        -5);
  CHECK(fit_in(root, R"({"trainer": {"max_epochs": 9, "max_steps": 7}})") ==
        -7);
  CHECK(files_in(root.path()) == FileNames{"version_0"});
  CHECK_THAT(notices.text(), ContainsSubstring("last.ckpt, at step 5"));
}

TEST_CASE("resuming another run's checkpoint says what differs") {
  const TempDir root;
  fit_in(root, "{}");
  CHECK_THROWS_WITH(
      fit_in(root, R"({"trainer": {"accumulate_grad_batches": 2}})"),
      ContainsSubstring("accumulate_grad_batches: 1 in the checkpoint, 2 now"));

  Trainer trainer(descending_in(root, R"({"trainer": {"resume": "auto"}})"));
  Scalar model;
  CHECK_THROWS_WITH(
      trainer.fit(model, loader_of("[1, 1]", 2)),
      ContainsSubstring("batch_size: 1 in the checkpoint, 2 now"));
  model.register_parameter("extra", torch::zeros({1}));
  CHECK_THROWS_WITH(trainer.fit(model, ones(2)), ContainsSubstring("extra"));
  CHECK(model.value() == 0);
}

TEST_CASE("another order of the data is a warning only within an epoch") {
  const TempDir data;
  for (const char* name : {"a.safetensors", "b.safetensors"}) {
    levin::write_safetensors(data / name, {{"x", numbers("[1, 1]")}});
  }
  const auto sharded = [&](const char* pattern, double buffer_mb) {
    return std::make_shared<levin::ShardedLoader>(
        std::vector<levin::Shards>{{data / pattern}, {data / "b.*"}},
        levin::ShardedLoaderOptions{.shuffle = true,
                                    .shuffle_buffer_mb = buffer_mb});
  };
  const auto warns = [&](int saved_step, const levin::Loader& next) {
    const TempDir root;
    const Options config = descending_in(
        root, R"({"trainer": {"resume": "auto", "max_epochs": 2}})");
    const CapturedErrors notices;
    Scalar model;
    Trainer(config.with("trainer.max_steps", std::to_string(saved_step)))
        .fit(model, *sharded("a.*", 1));
    Trainer(config).fit(model, next);
    return notices.text().find("skip and repeat") != std::string::npos;
  };

  CHECK_FALSE(warns(2, *sharded("a.*", 2)));  // either holds all samples
  CHECK(warns(2, *sharded("a.*", 1e-9)));
  CHECK(warns(2, *sharded("b.*", 1)));
  CHECK(warns(2, ones(4)));
  CHECK_FALSE(warns(4, ones(4)));
}

TEST_CASE("resume: auto skips a damaged file and takes the next newest") {
  const TempDir root;
  fit_in(root, R"({"callbacks": [{"name": "model_checkpoint",
                   "options": {"every_n_train_steps": 1, "save_top_k": -1}}]})");
  const auto damaged = GENERATE(0, 1);
  for (const auto* name : {"last.ckpt", "epoch=0-step=2.ckpt"}) {
    const auto path = root / "version_0/checkpoints" / name;
    std::string bytes = read(path);
    bytes.back() ^= 1;
    fs::remove(path);
    root.write(path, damaged == 0 ? bytes : bytes.substr(0, 100));
  }

  const CapturedErrors warnings;
  CHECK(fit_in(root, "{}") == -2);
  CHECK_THAT(warnings.text(),
             ContainsSubstring("skipped " + (root / kLast).string()) &&
                 ContainsSubstring("step=1.ckpt, at step 1"));
}

TEST_CASE("a checkpoint of a later format is refused, not skipped") {
  const TempDir root;
  fit_in(root, "{}");
  auto file = levin::detail::read_safetensors(root / kLast);
  file.metadata["levin.format"] = "2";
  levin::detail::write_safetensors(root / kLast, file);
  CHECK_THROWS_WITH(fit_in(root, "{}"),
                    ContainsSubstring("has checkpoint format 2"));

  std::string bytes = read(root / kLast);
  root.write(root / kLast, bytes.replace(bytes.find("F64"), 3, "F80"));
  CHECK_THROWS_WITH(fit_in(root, "{}"),
                    ContainsSubstring("has checkpoint format 2"));
}

TEST_CASE("a failed save names the path and keeps the previous checkpoint") {
  const TempDir root;
  const auto path = root / "last.ckpt";
  Scalar model;
  levin::Stepper stepper(model, descending());
  stepper.step({{"x", numbers("[1]")}});
  stepper.save(path);
  stepper.step({{"x", numbers("[1]")}});

  std::string message;
  const auto save = [&] {
    try {
      stepper.save(path);
    } catch (const levin::Error& error) {
      message = error.what();
    }
  };
  SECTION("in a read-only folder") {
    fs::permissions(root.path(), static_cast<fs::perms>(0555));
    {
      const WithoutRoot user;
      save();
    }
    fs::permissions(root.path(), fs::perms::owner_all);
  }
  SECTION("when the space runs out") {
    const FileSizeLimit limit(fs::file_size(path) - 100);
    save();
  }
  CHECK_THAT(message, ContainsSubstring(path.string()));
  CHECK(saved_weight(path) == -1);
  CHECK(files_in(root.path()) == FileNames{"last.ckpt"});
}

TEST_CASE("two runs cannot write to one folder at once") {
  const TempDir root;
  fit_in(root, "{}");
  const CapturedErrors notices;
  Scalar model;
  const levin::Stepper holder(
      model, descending_in(root, R"({"trainer": {"resume": "auto"}})"));
  CHECK_THROWS_WITH(fit_in(root, "{}"),
                    ContainsSubstring("another run is writing to this folder"));
}

TEST_CASE("going on from an older checkpoint keeps the later history") {
  const TempDir root;
  const CapturedErrors notices;
  fit_in(root, R"({"trainer": {"max_epochs": 3},
                   "callbacks": [{"name": "model_checkpoint", "options": {"save_top_k": -1}}]})");
  const auto history = read(root / "version_0/metrics.csv");

  Scalar model;
  Trainer(
      descending_in(root, R"({"trainer": {"max_epochs": 2}})")
          .with("trainer.resume",
                (root / "version_0/checkpoints/epoch=0-step=2.ckpt").string()))
      .fit(model, ones(2));
  CHECK(saved_weight(root / "version_1/checkpoints/last.ckpt") == -4);
  CHECK(saved_weight(root / kLast) == -6);
  CHECK(read(root / "version_0/metrics.csv") == history);
}

TEST_CASE("restore finds the newest checkpoint where the config saves it") {
  const TempDir root;
  const CapturedErrors notices;
  fit_in(root, "{}");
  const auto config =
      descending_in(root, R"({"callbacks": [{"name": "model_checkpoint"}]})")
          .with("callbacks[0].options.dirpath", (root / "elsewhere").string());
  Scalar trained;
  Trainer(config).fit(trained, ones(5));

  Scalar model;
  Trainer(config).restore(model);
  CHECK(model.value() == -5);
  CHECK_THAT(notices.text(), ContainsSubstring("elsewhere/last.ckpt"));
  CHECK_THROWS_WITH(fit_in(root, R"({"trainer": {"resume": "Auto"}})"),
                    ContainsSubstring("trainer.resume: there is no file"));
  CHECK_THROWS_WITH(
      Trainer(config.with("trainer.resume", root.path().string()))
          .restore(model),
      ContainsSubstring("is a folder, expected a checkpoint's path"));
}

TEST_CASE("a resume keeps the checkpoint's seed, and records that one") {
  const TempDir root;
  fit_in(root, R"({"seed": 5})");

  const std::string seed = GENERATE("5", "9", "null");
  CAPTURE(seed);
  const CapturedErrors warnings;
  fit_in(root, R"({"trainer": {"max_epochs": 2}, "seed": )" + seed + "}");

  const auto saved = levin::detail::read_safetensors(root / kLast).metadata;
  CHECK(json(saved.at("levin.config")).get<int>("seed") == 5);
  CHECK(Options::load(root / "version_0/config.json").get<int>("seed") == 5);
  CHECK((warnings.text().find("seed: 5 in the checkpoint") !=
         std::string::npos) == (seed == "9"));
}

TEST_CASE("a resume warns of an added scheduler, which starts afresh") {
  const TempDir root;
  fit_in(root, "{}");

  // Two steps in each epoch, at rates of 1, 1 and 0.5.
  const CapturedErrors warnings;
  CHECK(fit_in(root, R"({"trainer": {"max_epochs": 3}, "lr_scheduler":
                         {"name": "exponential", "options": {"gamma": 0.5}}})") ==
        -5);
  CHECK_THAT(warnings.text(),
             ContainsSubstring(
                 "schedulers: [none] in the checkpoint, [exponential] now") &&
                 !ContainsSubstring("at the limit"));
}

TEST_CASE("a resume says so when there is nothing left to train") {
  const TempDir root;
  fit_in(root, R"({"trainer": {"max_epochs": 2}})");

  const CapturedErrors notices;
  CHECK(fit_in(root, "{}") == -4);
  CHECK_THAT(notices.text(),
             ContainsSubstring("at step 4. That is at the limit"));
}

namespace {

struct EpochCounter : levin::Callback {
  void on_train_epoch_end(Run&) override { ++count; }
  void save(levin::StateDict& state) const override {
    state.set_integer("count", count);
  }
  void load(const levin::StateDict& state) override {
    count = state.integer("count");
  }
  int64_t count = 0;
};

struct OtherCounter : EpochCounter {};

}  // namespace

TEST_CASE(
    "a program's callback keeps its state when another is put before it") {
  const TempDir root;
  const auto config = descending_in(root, R"({"trainer": {"resume": "auto"}})");
  Scalar model;
  Trainer first(config);
  first.add_callback(std::make_shared<EpochCounter>());
  first.fit(model, ones(1));

  const auto added = std::make_shared<OtherCounter>();
  const auto kept = std::make_shared<EpochCounter>();
  Trainer second(config.with("trainer.max_epochs", "3"));
  second.add_callback(added);
  second.add_callback(kept);
  const CapturedErrors warnings;
  second.fit(model, ones(1));

  CHECK(added->count == 2);
  CHECK(kept->count == 3);
  CHECK_THAT(warnings.text(),
             ContainsSubstring("[EpochCounter] in the checkpoint, "
                               "[OtherCounter, EpochCounter] now"));
}
