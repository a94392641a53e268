// What the readers of .pt2 and TorchScript files hand to levin::Exported.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <levin/core/batch.h>

namespace levin::detail {

class TorchArchive;

struct ModelLayer {
  std::string name;  // dotted; empty for the root
  std::string type;
};

/// For a layer whose activations are kept.
constexpr int kNotRecomputed = -1;

struct ModelTensor {
  enum class Kind : uint8_t {
    kParameter,
    kBuffer,
    kTransientBuffer,
    kConstant
  };

  std::string name;
  Kind kind;
  at::Tensor value;
};

struct ModelInput {
  std::string name;
  std::optional<at::ScalarType> type{};
  std::optional<int64_t> fixed_batch_size{};
};

/// The module as it is at one call.
struct ModelState {
  /// These follow ModelFile's tensors and layers.
  std::vector<at::Tensor> tensors{};
  std::vector<bool> is_training{};
  std::vector<int> recomputed_with{};

  at::Device device = at::kCPU;

  /// The type that the weights had in the file, and the one that they have now.
  at::ScalarType saved_type = at::kFloat;
  at::ScalarType current_type = at::kFloat;

  at::ScalarType converted(at::ScalarType type) const {
    return type == saved_type ? current_type : type;
  }
};

/// What the user must know before the first run in each mode, if anything.
struct ModeWarnings {
  std::string for_training{};
  std::string for_eval{};
};

/// A model's forward pass. Several threads may run it at once.
class Computation {
 public:
  explicit Computation(ModeWarnings warnings)
      : warnings_(std::move(warnings)) {}
  virtual ~Computation() = default;

  virtual Batch run(const std::vector<at::Tensor>& inputs,
                    const ModelState& state) const = 0;

  /// Whether it heeds ModelState::recomputed_with.
  virtual bool can_recompute() const { return false; }

  /// Only the first call for each mode has an effect.
  void warn_about_mode(bool is_training,
                       const std::filesystem::path& file) const;

 private:
  ModeWarnings warnings_;
  mutable std::once_flag has_trained_;
  mutable std::once_flag has_evaluated_;
};

struct ModelFile {
  std::filesystem::path path{};

  /// The root comes first. Any other layer that has no tensor may be missing.
  std::vector<ModelLayer> layers{};

  /// For each layer, a number that it shares with those that are recomputed
  /// together with it. It is empty if there are none.
  std::vector<int> recomputed_with{};

  std::vector<ModelTensor> tensors{};
  std::vector<ModelInput> inputs{};
  std::shared_ptr<const Computation> computation{};

  /// That of the first floating-point parameter, when the file was read.
  at::ScalarType saved_type = at::kFloat;

  /// That parameter, which shows where the module is and which type it has.
  at::Tensor typical_weight() const;
};

/// Reads a file of either kind.
ModelFile read_model_file(const std::filesystem::path& path);

ModelFile read_pt2(TorchArchive& archive, const std::filesystem::path& path);
ModelFile read_torchscript(TorchArchive& archive,
                           const std::filesystem::path& path);

/// "a.b.c" gives "a.b" and "c".
std::pair<std::string, std::string> split_last_name(const std::string& dotted);

/// "a.b" and "c" give "a.b.c". The first may be empty.
std::string join_names(const std::string& outer, const std::string& inner);

}  // namespace levin::detail
