// A checkpoint may leave out the weights that another file, its base, holds.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include <levin/core/error.h>
#include <levin/io/safetensors.h>

namespace levin::detail {

/// The checkpoint is sound, but its base is missing or has changed.
class BaseError : public Error {
  using Error::Error;
};

class BaseWeights {
 public:
  explicit BaseWeights(std::filesystem::path path) : path_(std::move(path)) {}

  /// So that a wrong file shows before an epoch has been trained.
  void check_is_readable() const;

  /// The weights that must be saved, and the metadata that tells where to find
  /// the others. The first call reads the base.
  TensorFile leave_out_of(const NamedTensors& weights);

 private:
  /// The base's tensor that a weight was equal to.
  struct Twin {
    std::string name;
    std::string checksum;
  };

  std::map<std::string, Twin> find_twins(const NamedTensors& weights) const;

  std::filesystem::path path_;
  std::optional<std::map<std::string, Twin>> twins_;
};

/// The weights that a checkpoint with this metadata has left out, if any.
StateDict read_base_weights(const std::filesystem::path& checkpoint,
                            const Metadata& metadata);

constexpr const char* kBaseKey = "levin.base";

}  // namespace levin::detail
