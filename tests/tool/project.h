#pragma once

#include "models/exports.h"
#include "support.h"

namespace testing {

/// A folder with a config for the perceptron, on the data of PyTorch's five
/// steps.
class Project {
 public:
  explicit Project(std::string_view more = "{}") {
    fs::copy_file(export_file("perceptron.pt2"), folder / "net.pt2");
    fs::copy_file(export_file("data.safetensors"), folder / "data.safetensors");
    folder.write("config.json", with_momentum(R"({
        "model": {"name": "exported", "options": {"path": "net.pt2"}},
        "data": {"name": "arrays", "options": {"train": "data.safetensors", "val": "data.safetensors",
                                               "batch_size": 4, "shuffle": false}},
        "trainer": {"accelerator": "cpu", "logger": "csv", "enable_checkpointing": true}})")
                                    .merged(json(more))
                                    .to_json());
  }

  Outcome levin(Words words) const {
    words.insert(words.end(), {"--config", "config.json"});
    return tool(words, folder.path());
  }

  StateDict exported(Words words = {}) const {
    words.insert(words.begin(), {"export", "--output", "out.safetensors"});
    output_of(levin(words));
    return saved_tensors(folder / "out.safetensors");
  }

  Tensor predicted(Words words = {}) const {
    words.insert(words.begin(),
                 {"predict", "--output", "predicted.safetensors"});
    output_of(levin(words));
    return saved_tensors(folder / "predicted.safetensors").tensor("output");
  }

  TempDir folder;
};

}  // namespace testing
