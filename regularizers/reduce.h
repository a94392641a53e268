#pragma once

#include <string>

#include <levin/plugin.h>

namespace regularizers {

/// Applies the "reduction" option. "none" works only when the plugin is called
/// directly, since a Trainer needs a scalar.
class Reduce {
 public:
  explicit Reduce(const levin::Options& options)
      : kind_(options.choice("reduction", {"mean", "sum", "none"})) {}

  at::Tensor operator()(const at::Tensor& values) const {
    if (kind_ == "none") {
      return values;
    }
    return kind_ == "sum" ? values.sum() : values.mean();
  }

  static constexpr levin::OptionInfo kOption = {
      "reduction", "string", R"("mean")",
      "mean, sum, or none for direct calls."};

 private:
  std::string kind_;
};

}  // namespace regularizers
