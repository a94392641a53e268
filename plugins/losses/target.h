#pragma once

#include <optional>
#include <string>

#include <levin/plugin.h>

namespace losses {

/// The batch field that a loss compares the output with.
class Target {
 public:
  static constexpr levin::OptionInfo kOption = {
      "target_field", "string", R"("y")", "The batch field with the target."};

  explicit Target(const levin::Options& options)
      : field_(options.get("target_field", "y")) {}

  const std::string& field() const { return field_; }
  const at::Tensor& in(const levin::Batch& data) const { return data[field_]; }

  /// Whether it has a value for each element of the output. Either of them may
  /// have a further dimension of 1, as its second or its last.
  bool matches(const levin::Batch& data, const at::Tensor& output) const;

  /// Those values, in the output's shape and type. Nothing is broadcast.
  at::Tensor values_for(const levin::Batch& data,
                        const at::Tensor& output) const;

 private:
  std::string field_;
};

/// An option with a number of at least 0 for each class.
class ClassWeights {
 public:
  ClassWeights(const levin::Options& options, std::string_view key,
               const levin::Context& context);

  bool empty() const { return !weights_.defined(); }
  int64_t size() const { return empty() ? 0 : weights_.numel(); }

  /// In the type of `scores`, whose last dimension is the classes. It is
  /// undefined if the option is not set.
  at::Tensor like(const at::Tensor& scores) const;

 private:
  std::string key_;
  at::Tensor weights_;
};

/// The sum, or NaN if `is_valid` is false anywhere. A GPU cannot throw, and
/// waiting for its answer would stall the step, so this is how it reports.
at::Tensor nan_unless(const at::Tensor& is_valid, const at::Tensor& sum);

}  // namespace losses
