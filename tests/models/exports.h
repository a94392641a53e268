// The small exports that tests/reference/exported.py has made.
#pragma once

#include <caffe2/serialize/inline_container.h>

#include "models/behaviour.h"
#include "support/testing.h"

namespace testing {

inline fs::path export_file(const std::string& name) {
  return source_dir() / "tests/reference/expected/exported" / name;
}

inline StateDict from_pytorch(const std::string& name) {
  return saved_tensors(export_file(name + ".safetensors"));
}

inline void check_close(const StateDict& found, const StateDict& wanted,
                        double tolerance) {
  REQUIRE(found.names() == wanted.names());
  REQUIRE(!found.empty());
  for (const auto& name : wanted.names()) {
    CAPTURE(name);
    CHECK(gap(found.tensor(name), wanted.tensor(name)) <= tolerance);
  }
}

/// A copy of an export, with a piece of its graph's JSON replaced.
inline fs::path edited_export(const TempDir& folder, const std::string& name,
                              const std::string& before,
                              const std::string& after) {
  caffe2::serialize::PyTorchStreamReader reader(export_file(name).string());
  caffe2::serialize::PyTorchStreamWriter writer((folder / name).string());
  for (const std::string& record : reader.getAllRecords()) {
    const auto [data, size] = reader.getRecord(record);
    std::string bytes(static_cast<const char*>(data.get()), size);
    if (record == "models/model.json") {
      REQUIRE_THAT(bytes, ContainsSubstring(before));
      bytes.replace(bytes.find(before), before.size(), after);
    }
    if (!record.starts_with(".data/") && record != "byteorder") {
      writer.writeRecord(record, bytes.data(), bytes.size());
    }
  }
  writer.writeEndOfFile();
  return folder / name;
}

/// Gives a network's output to the config's losses.
template <typename Net>
class Wrapped : public levin::Module {
 public:
  explicit Wrapped(const Net& inner) : net(register_module("net", inner)) {}

  Step training_step(const Batch& batch) override {
    return {.output = net->forward(batch["x"])};
  }
  Step validation_step(const Batch& batch) override {
    return training_step(batch);
  }

  Net net;
};

/// The 17 samples and the optimizer with which PyTorch took its five steps.
inline levin::TensorLoader five_batches(bool drops_last = false) {
  return levin::TensorLoader(
      levin::read_safetensors(export_file("data.safetensors")),
      {.batch_size = 4, .drop_last = drops_last});
}

inline Options with_momentum(std::string_view more = "{}") {
  return quiet(R"({"losses": [{"name": "cross_entropy"}],
      "optimizer": {"name": "sgd", "options": {"lr": 0.1, "momentum": 0.9}}})")
      .merged(json(more));
}

inline StateDict state_of(const torch::nn::Module& module) {
  const TempDir folder;
  levin::save_weights(module, folder / "state.safetensors");
  return saved_tensors(folder / "state.safetensors");
}

}  // namespace testing
