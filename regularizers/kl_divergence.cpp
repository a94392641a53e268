#include <c10/core/GradMode.h>

#include <levin/operators.h>
#include <levin/plugin.h>

#include "reduce.h"

namespace {

/// KL(a || b) for each row of log-probabilities.
at::Tensor divergence(const at::Tensor& a, const at::Tensor& b) {
  // Where a's probability is negligible, both log-probabilities are set to 0.
  // That makes the term 0, and keeps -inf out of the gradient.
  const auto is_negligible = a.exp() <= 1e-10;
  const auto kept = a.masked_fill(is_negligible, 0);
  const auto gap = kept - b.masked_fill(is_negligible, 0);
  return (kept.exp() * gap.clamp(-100, 100)).sum(-1);
}

class KlDivergence final : public levin::Regularizer {
  using Reference = std::function<at::Tensor(const levin::Batch&)>;

 public:
  static constexpr std::string_view name() { return "kl_divergence"; }
  static constexpr std::string_view help() {
    return "The KL divergence between the output and reference "
           "log-probabilities.";
  }

  static levin::OptionTable option_table() {
    return {
        {"reference_logprobs", "list", "", "The reference, written out. Or:"},
        {"reference_field", "string", "", "the batch field that holds it. Or:"},
        {"compute_reference", "string", "",
         "a function that the module offers, such as a teacher."},
        {"input_field", "string", R"("x")",
         "The field that compute_reference is given."},
        {"direction", "string", R"("forward")",
         "forward is KL(output || reference); or reverse."},
        {"symmetric", "boolean", "false", "The mean of both directions."},
        regularizers::Reduce::kOption};
  }

  static constexpr std::string_view example_options() {
    return R"({"reference_field": "reference_logprobs"})";
  }

  KlDivergence(const levin::Options& options, const levin::Context& context)
      : reference_(read_reference(options, context)),
        is_forward_(options.choice("direction", {"forward", "reverse"}) ==
                    "forward"),
        is_symmetric_(options.get("symmetric", false)),
        reduce_(options) {}

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    const auto reference = reference_(data).to(output.options());
    if (reference.sizes() != output.sizes()) {
      throw levin::Error(c10::str("the reference has the shape ",
                                  reference.sizes(),
                                  ", expected the output's, ", output.sizes()));
    }

    at::Tensor rows;
    if (is_symmetric_) {
      rows =
          (divergence(output, reference) + divergence(reference, output)) / 2;
    } else {
      rows = is_forward_ ? divergence(output, reference)
                         : divergence(reference, output);
    }

    const auto value = reduce_(rows);
    return {.value = value,
            .metrics = {{"kl_divergence", value.detach().mean()},
                        {"kl_max", rows.detach().max()},
                        {"kl_min", rows.detach().min()}}};
  }

 private:
  static Reference read_reference(const levin::Options& options,
                                  const levin::Context& context) {
    const auto fixed = options.find<at::Tensor>("reference_logprobs");
    const auto field = options.find<std::string>("reference_field");
    const auto function = options.find<std::string>("compute_reference");
    if (!function && options.contains("input_field")) {
      options["input_field"].fail("only has an effect with compute_reference");
    }

    if (fixed) {
      return [fixed = fixed->to(context.tensor_options().device())](
                 const levin::Batch& /*data*/) { return fixed; };
    }
    if (field) {
      return [field = *field](const levin::Batch& data) { return data[field]; };
    }
    if (function) {
      return
          [compute = context.function(*function),
           input = options.get("input_field", "x")](const levin::Batch& data) {
            // No gradient may reach the reference, or training would pull it
            // towards the output.
            const c10::NoGradGuard no_grad;
            return compute(data[input]);
          };
    }
    options.fail(
        "needs one of reference_logprobs, reference_field and "
        "compute_reference");
  }

  Reference reference_;
  bool is_forward_;
  bool is_symmetric_;
  regularizers::Reduce reduce_;
};

}  // namespace

LEVIN_PLUGIN(KlDivergence)
