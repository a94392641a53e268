#include <algorithm>

#include <levin/plugin.h>

#include "target.h"

namespace {

using regularizers::Target;

class Orthogonality final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "orthogonality"; }
  static constexpr std::string_view help() {
    return "How far the rows of a matrix are from orthogonal.";
  }

  static levin::OptionTable option_table() {
    return Target::with(
        {{"mode", "string", R"("soft")",
          "With G = M M^T: soft sums the squares off G's diagonal, hard those "
          "of G - I, and spectral adds (trace G - n)^2 to soft."},
         {"normalize", "boolean", "true", "Scales each row to length 1 first."},
         {"axis", "string", R"("rows")",
          "rows, sequence or vocabulary: what counts as a row."}});
  }

  Orthogonality(const levin::Options& options, const levin::Context& context)
      : target_(options, context),
        mode_(options.choice("mode", {"soft", "hard", "spectral"})),
        normalizes_(options.get("normalize", true)),
        axis_(options.choice("axis", {"rows", "sequence", "vocabulary"})) {}

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    auto tensors = target_.of(data, output);
    if (target_.is_parameters()) {
      // Vectors such as biases are skipped. A convolution's weight is flattened
      // to one row for each filter.
      std::erase_if(tensors,
                    [](const at::Tensor& tensor) { return tensor.dim() < 2; });
      for (auto& tensor : tensors) {
        tensor = tensor.flatten(1);
      }
      if (tensors.empty()) {
        throw levin::Error("none of the chosen parameters is a matrix");
      }
    }

    const auto value = regularizers::sum_over(
        tensors,
        [&](const at::Tensor& tensor) { return penalty(as_matrix(tensor)); });
    return {.value = value, .metrics = {{"orthogonality", value}}};
  }

 private:
  at::Tensor as_matrix(const at::Tensor& tensor) const {
    if (axis_ == "sequence" && tensor.dim() == 3) {
      return tensor.transpose(0, 1).flatten(1);
    }
    const auto rows =
        tensor.reshape({-1, tensor.dim() == 0 ? 1 : tensor.size(-1)});
    const bool is_transposed =
        axis_ == "vocabulary" && (tensor.dim() == 2 || tensor.dim() == 3);
    return is_transposed ? rows.t() : rows;
  }

  at::Tensor penalty(at::Tensor matrix) const {
    if (normalizes_) {
      matrix = matrix / matrix.norm(2, {1}, /*keepdim=*/true).clamp_min(1e-8);
    }
    const auto gram = matrix.mm(matrix.t());
    auto off_diagonal = 2 * gram.triu(1).square().sum();
    if (mode_ == "soft") {
      return off_diagonal;
    }
    const auto excess = gram.diagonal() - 1;
    return off_diagonal +
           (mode_ == "hard" ? excess.square().sum() : excess.sum().square());
  }

  Target target_;
  std::string mode_;
  bool normalizes_;
  std::string axis_;
};

}  // namespace

LEVIN_PLUGIN(Orthogonality)
