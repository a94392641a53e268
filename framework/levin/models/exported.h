// A model that Python has exported, as a torch::nn module.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin {

namespace detail {

class BoundModel;
struct ModelFile;

/// Stands for one of the Python model's modules. It has that one's tensors and
/// a mode, but no code of its own.
class LEVIN_API ExportedLayer : public torch::nn::Module {
 public:
  using Module::Module;

  /// What the model computes with, like the members of torch::nn's layers.
  std::map<std::string, at::Tensor> members;

  /// The buffers that Python leaves out of a state dict.
  std::vector<std::string> transient_buffers;
};

}  // namespace detail

struct ExportedOptions {
  /// The same model, exported in eval mode. It then runs whenever the module is
  /// in eval mode, for models whose code differs between the modes.
  std::filesystem::path eval_path{};

  /// Shell patterns for submodules, such as "layers.*". The activations inside
  /// each outermost match are computed again in the backward pass.
  std::vector<std::string> recompute{};
};

class LEVIN_API ExportedImpl : public detail::ExportedLayer {
 public:
  struct Input {
    std::string name;

    /// A TorchScript file states neither of these.
    std::optional<at::ScalarType> type{};
    std::optional<int64_t> fixed_batch_size{};
  };

  /// Reads a .pt2 file from torch.export.save, or a TorchScript file. The
  /// module starts on the CPU, in training mode.
  explicit ExportedImpl(const std::filesystem::path& path,
                        const ExportedOptions& options = {});

  /// For a model with one input. It returns the first output.
  at::Tensor forward(const at::Tensor& input);

  /// Takes a tensor for each of inputs(). The outputs are named by their places
  /// in Python's result, such as "logits" or "1.0", and a lone one is "output".
  Batch call(const std::vector<at::Tensor>& inputs);

  /// In the order of Python's arguments, with nested ones spelled out.
  const std::vector<Input>& inputs() const;

  std::shared_ptr<Module> clone(
      const std::optional<at::Device>& device = std::nullopt) const override;

 private:
  explicit ExportedImpl(const std::vector<detail::ModelFile>& files);

  /// The model, and then the one for eval mode if there is one.
  std::vector<std::shared_ptr<detail::BoundModel>> models_;
};

TORCH_MODULE(Exported);

}  // namespace levin
