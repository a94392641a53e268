#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <levin/models/exported.h>
#include <levin/train/trainable.h>

namespace levin::detail {

/// The config's "model": an exported one. Its steps only compute the output,
/// and the config's losses do the rest. The weights keep Python's names.
class ExportedTask final : public Trainable {
 public:
  explicit ExportedTask(const Options& model);

  torch::nn::Module& as_module() override { return *net_; }

  Step training_step(const Batch& batch) override { return step(batch); }
  Step validation_step(const Batch& batch) override { return step(batch); }
  void setup(Run& run) override;

  /// The floating-point type that the model has now.
  at::ScalarType float_type() const { return typical_weight_.scalar_type(); }

  void write_onnx(const Batch& example, const std::filesystem::path& file);

 private:
  std::vector<at::Tensor> inputs_from(const Batch& batch) const;
  const at::Tensor& output_among(const Batch& outputs) const;
  Step step(const Batch& batch);

  Options options_;
  Exported net_;
  Exported teacher_ = nullptr;
  at::Tensor typical_weight_;

  std::vector<std::string> fields_;
  std::optional<std::string> output_;
  std::optional<std::string> mask_;
};

}  // namespace levin::detail
