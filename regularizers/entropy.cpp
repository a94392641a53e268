#include <cmath>

#include <levin/operators.h>
#include <levin/plugin.h>

#include "reduce.h"

namespace {

class Entropy final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "entropy"; }
  static constexpr std::string_view help() {
    return "The entropy of each row of log-probabilities.";
  }

  static levin::OptionTable option_table() {
    return {{"mode", "string", R"("minimize")",
             "minimize gives +H; maximize gives -H."},
            regularizers::Reduce::kOption,
            {"normalize", "boolean", "false",
             "Divides by the log of the number of classes."},
            {"temperature", "number", "1",
             "Other than 1, it takes log_softmax(x / T) first."}};
  }

  explicit Entropy(const levin::Options& options)
      : sign_(options.choice("mode", {"minimize", "maximize"}) == "minimize"
                  ? 1
                  : -1),
        reduce_(options),
        normalizes_(options.get("normalize", false)),
        temperature_(options.get("temperature", 1.0, levin::Range::above(0))) {}

  levin::Term compute(const levin::Batch& /*data*/, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    auto logprobs =
        temperature_ == 1 ? output : (output / temperature_).log_softmax(-1);

    // Mask the log-probabilities and not the product p * log(p), which would
    // leave 0 * -inf in the backward pass.
    constexpr double kNegligible = -50;
    logprobs = logprobs.masked_fill(logprobs <= kNegligible, 0);
    auto entropy = -(logprobs.exp() * logprobs).sum(-1);

    // With a single class the entropy is 0, and dividing by log(1) would turn
    // it into NaN.
    if (normalizes_ && output.size(-1) > 1) {
      entropy = entropy / std::log(output.size(-1));
    }

    const auto value = sign_ * reduce_(entropy);
    return {.value = value,
            .metrics = {{"entropy", value.detach().mean()},
                        {"temperature", temperature_}}};
  }

 private:
  double sign_;
  regularizers::Reduce reduce_;
  bool normalizes_;
  double temperature_;
};

}  // namespace

LEVIN_PLUGIN(Entropy)
