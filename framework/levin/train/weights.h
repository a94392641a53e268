// Weights to and from PyTorch.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/state_dict.h>

namespace torch::nn {
class Module;
}

namespace levin {

/// The names that did not match in a load.
struct LEVIN_API LoadWeightsReport {
  std::vector<std::string> missing;     // in the module, not in the file
  std::vector<std::string> unexpected;  // in the file, not in the module
  std::vector<std::string> misshaped;   // in both, with different shapes

  bool empty() const;
};

struct LoadWeightsOptions {
  /// Whether any name that does not match is an Error. Without it, the names
  /// that do match are loaded and the rest are reported.
  bool strict = true;

  /// Where the weights are in a file that torch.save wrote: "ema", or
  /// "nets.generator" for a dict inside a dict. If this is empty, the file must
  /// leave no doubt about which of its dicts is meant.
  std::string key{};

  /// What the file has before each name, such as "backbone.". Its entries
  /// without this are ignored.
  std::string prefix{};

  /// Patterns for the module's names, such as "fc.*". What is left out stays as
  /// it is, and is not reported. An empty `include` means all.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
};

struct SaveWeightsOptions {
  /// What to write before each name.
  std::string prefix{};

  /// Patterns for the module's names. An empty `include` means all.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
};

/// Writes the parameters and buffers as a safetensors file. In Python:
/// model.load_state_dict(safetensors.torch.load_file(path))
LEVIN_API void save_weights(const torch::nn::Module& module,
                            const std::filesystem::path& path);
LEVIN_API void save_weights(const torch::nn::Module& module,
                            const std::filesystem::path& path,
                            const SaveWeightsOptions& options);

/// Loads a safetensors file, a Levin checkpoint, a .pt2 file, a state dict that
/// torch.save wrote, or the shards that an index.json lists. It runs no code,
/// and on an Error nothing is changed.
LEVIN_API LoadWeightsReport
load_weights(torch::nn::Module& module, const std::filesystem::path& path,
             const LoadWeightsOptions& options = {});

namespace detail {

StateDict as_state_dict(const NamedTensors& tensors);

/// A line for each way in which `saved` does not fit. None if it fits.
std::vector<std::string> differences(const NamedTensors& weights,
                                     const StateDict& saved);

/// Copies the saved tensors that fit.
void assign_weights(const NamedTensors& weights, const StateDict& saved);

}  // namespace detail
}  // namespace levin
