// tests/peers/read_with_python runs this test, and hands its files to the real
// TensorBoard and PyTorch.
#include <bit>
#include <cstring>

#include "support/training.h"

using namespace testing;

namespace {

constexpr std::string_view kStory =
    "\n# a *b* `c`\n```\n\t<img src=x> &amp; [d](e)\r\n  \n</code></pre>λ";

class Exhibit : public levin::Module {
 public:
  Step training_step(const Batch& batch) override {
    log("twice", 2.0 * static_cast<double>(run().global_step()));
    run().log_image("picture", torch::arange(18, torch::kByte).view({3, 2, 3}));
    run().log_histogram("spread", torch::arange(100.0));
    run().log_text("story", kStory);
    run().log_text("broken\xFF", std::string_view("a\xE2(\0b", 5));
    return {.loss = net_->forward(batch["x"]).square().mean()};
  }

  void on_save_checkpoint(Run& run, levin::StateDict& extra) override {
    net_->eval();
    extra.set("output", net_->forward(torch::eye(3, run.device())));
    net_->train();
  }

 private:
  torch::nn::Sequential net_ =
      register_module("net", torch::nn::Sequential(torch::nn::Linear(3, 4),
                                                   torch::nn::BatchNorm1d(4),
                                                   torch::nn::Linear(4, 1)));
};

/// CRC-32C by its definition, bit by bit, with the record format's mask.
std::string checksum_of(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) {
      crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78);
    }
  }
  const uint32_t masked = std::rotr(~crc, 15) + 0xA282EAD8;
  return {reinterpret_cast<const char*>(&masked), sizeof(masked)};
}

/// A record is a length, its checksum, the event, and the event's checksum.
int64_t events_naming(const std::string& file, std::string_view name) {
  int64_t count = 0;
  size_t at = 0;
  for (uint64_t length = 0; at + 8 <= file.size(); at += 16 + length) {
    std::memcpy(&length, file.data() + at, sizeof(length));
    CHECK(file.substr(at + 8, 4) == checksum_of(file.substr(at, 8)));
    CHECK(file.substr(at + 12 + length, 4) ==
          checksum_of(file.substr(at + 12, length)));
    count +=
        file.substr(at + 12, length).find(name) == std::string::npos ? 0 : 1;
  }
  CHECK(at == file.size());
  return count;
}

}  // namespace

TEST_CASE("a resumed run writes each event for TensorBoard once") {
  const TempDir scratch;
  const char* kept = std::getenv("LEVIN_SAMPLE_DIR");
  const fs::path root = kept == nullptr ? scratch.path() : kept;

  const CapturedErrors notices;
  for (const char* epochs : {"2", "3"}) {
    Trainer trainer(
        writing_to(root,
                   R"({"trainer": {"logger": "tensorboard", "resume": "auto",
                                                     "log_every_n_steps": 1}})")
            .with("trainer.max_epochs", epochs));
    Exhibit model;
    trainer.fit(model, levin::TensorLoader({{"x", torch::randn({8, 3})}},
                                           {.batch_size = 8}));
    levin::save_weights(model, root / "weights.safetensors");
  }

  const auto name = *files_in(root / "version_0").rbegin();
  REQUIRE(name.starts_with("events.out.tfevents."));
  const std::string file = read(root / "version_0" / name);
  for (const char* tag : {"twice", "picture", "spread", "story/text_summary"}) {
    CHECK(events_naming(file, tag) == 3);
  }

  // A text has no markup of its own, and nothing but UTF-8.
  CHECK(events_naming(file, "&#10;&#9;&#60;img src=x&#62; &#38;amp;") == 3);
  CHECK(events_naming(file, "<pre><code>a\uFFFD(\uFFFDb</code></pre>") == 3);
}
