// Changes to a pretrained model, for torch::nn and exported models alike. Make
// them before a run starts.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>

namespace torch::nn {
class Module;
}

namespace levin {

/// Gives a linear or convolutional layer, such as "fc", another number of
/// outputs, and new weights as PyTorch would draw them.
LEVIN_API void replace_head(torch::nn::Module& module, const std::string& layer,
                            int64_t outputs);

struct LoraOptions {
  /// Patterns for the names of linear layers, such as "*.attention.query".
  std::vector<std::string> layers;

  int64_t rank = 8;

  /// The update is scaled by alpha / rank. The default is the rank.
  std::optional<double> alpha{};

  /// Patterns for the parameters that are trained beside the adapters.
  std::vector<std::string> trainable{};
};

/// Makes these layers compute with weight + scale * B A, and freezes the rest
/// of the module. A and B are the layer's "lora_A.weight" and "lora_B.weight".
LEVIN_API void add_lora(torch::nn::Module& module, const LoraOptions& options);

/// Adds every adapter's update to its layer's weight, and removes the adapter.
LEVIN_API void merge_lora(torch::nn::Module& module);

}  // namespace levin
