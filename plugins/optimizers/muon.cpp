#include <algorithm>
#include <cmath>

#include <ATen/ops/zeros_like.h>

#include "gradients.h"

namespace optimizers {
namespace {

/// `"a", "b"`, cut short if there are many.
std::string listed(const std::vector<std::string>& names) {
  constexpr size_t kMost = 4;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), kMost); ++i) {
    list += (i == 0 ? "\"" : ", \"") + names[i] + '"';
  }
  return names.size() > kMost ? list + ", ..." : list;
}

class Muon final
    : public levin::Extended<levin::UpdateRule, levin::TensorwiseRule> {
 public:
  static constexpr std::string_view name() { return "muon"; }
  static constexpr std::string_view help() {
    return "Moves each weight matrix along its orthogonalized momentum.";
  }

  static levin::OptionTable option_table() {
    return {{"lr", "number", "0.001", "The learning rate."},
            {"weight_decay", "number", "0.1", "It is decoupled, as in adamw."},
            {"momentum", "number", "0.95", "The decay of the mean gradient."},
            {"nesterov", "boolean", "true", "Uses Nesterov's momentum."},
            {"ns_coefficients", "list", "[3.4445, -4.775, 2.0315]",
             "The polynomial of the Newton-Schulz iteration."},
            {"eps", "number", "1e-7", "The least norm to divide by."},
            {"ns_steps", "integer", "5", "How often it iterates."},
            {"adjust_lr_fn", "string", "",
             "How the rate depends on a matrix's shape: original, "
             "match_rms_adamw or spectral_unclamped. Unset, original."}};
  }

  explicit Muon(const levin::Options& options)
      : weight_decay_(options.get("weight_decay", 0.1, kNotNegative)),
        momentum_(options.get("momentum", 0.95, kNotNegative)),
        nesterov_(options.get("nesterov", true)),
        coefficients_(options.get<std::vector<double>>(
            "ns_coefficients", {3.4445, -4.775, 2.0315})),
        eps_(options.get("eps", 1e-7, kNotNegative)),
        iterations_(options.get("ns_steps", 5, levin::Range::between(0, 99))) {
    if (coefficients_.size() != 3) {
      options["ns_coefficients"].fail("expected three numbers, found " +
                                      std::to_string(coefficients_.size()));
    }
    if (options.contains("adjust_lr_fn")) {
      adjustment_ =
          options.choice("adjust_lr_fn",
                         {"original", "match_rms_adamw", "spectral_unclamped"});
    }
  }

  bool handles_skip() const override { return true; }

  void check(const levin::NamedTensors& parameters) const override {
    std::vector<std::string> matrices;
    std::vector<std::string> others;
    for (const auto& parameter : parameters) {
      const bool suits = parameter->dim() == 2 && !parameter->is_complex();
      (suits ? matrices : others).push_back(parameter.key());
    }
    if (!others.empty()) {
      throw levin::Error("it trains only real matrices, and so cannot train " +
                         listed(others) +
                         R"(. Leave those to another optimizer: "optimizers": )"
                         R"([{"name": "muon", "parameters": [)" +
                         (matrices.empty() ? "..." : listed(matrices)) +
                         R"(]}, {"name": "adamw"}])");
    }
  }

  levin::NamedTensors initial_state(const at::Tensor& weight) const override {
    return {{"momentum_buffer", at::zeros_like(weight)}};
  }

  void update(levin::Update& update) override {
    const at::Tensor is_skipped =
        update.skip().defined() ? update.skip().ne(0) : at::Tensor();
    const auto assign = [&](const at::Tensor& target, const at::Tensor& value) {
      target.copy_(is_skipped.defined() ? target.where(is_skipped, value)
                                        : value);
    };

    for (size_t i = 0; i < update.parameters().size(); ++i) {
      const at::Tensor& weight = update.parameters()[i];
      const at::Tensor& gradient = update.gradients()[i];
      const at::Tensor& buffer = update.state("momentum_buffer")[i];

      const at::Tensor mean = buffer.lerp(gradient, 1 - momentum_);
      const at::Tensor direction =
          orthogonalized(nesterov_ ? gradient.lerp(mean, momentum_) : mean);
      assign(buffer, mean);
      assign(weight, weight.mul(1 - (update.lr() * weight_decay_))
                         .add_(direction, -update.lr() * lr_factor(weight)));
    }
  }

 private:
  /// Takes all singular values to about 1. Like PyTorch, it works in bfloat16.
  at::Tensor orthogonalized(const at::Tensor& matrix) const {
    // The wide form has the smaller Gram matrix.
    const bool is_tall = matrix.size(0) > matrix.size(1);
    at::Tensor wide = matrix.to(at::kBFloat16);
    wide = is_tall ? wide.t() : wide;
    wide = wide.div(wide.norm().clamp_min(eps_));

    for (int i = 0; i < iterations_; ++i) {
      const at::Tensor gram = wide.mm(wide.t());
      const at::Tensor polynomial =
          gram.addmm(gram, gram, coefficients_[1], coefficients_[2]);
      wide = wide.addmm(polynomial, wide, coefficients_[0]);
    }
    return is_tall ? wide.t() : wide;
  }

  double lr_factor(const at::Tensor& weight) const {
    const auto rows = static_cast<double>(weight.size(0));
    const auto columns = static_cast<double>(weight.size(1));
    if (adjustment_ == "match_rms_adamw") {
      return 0.2 * std::sqrt(std::max(rows, columns));
    }
    const double ratio = rows / std::max(columns, 1.0);
    return std::sqrt(adjustment_ == "original" ? std::max(ratio, 1.0) : ratio);
  }

  double weight_decay_;
  double momentum_;
  bool nesterov_;
  std::vector<double> coefficients_;
  double eps_;
  int iterations_;
  std::string adjustment_ = "original";
};

}  // namespace
}  // namespace optimizers

using optimizers::Muon;
LEVIN_PLUGIN(Muon)
