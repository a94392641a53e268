#include <levin/operators.h>
#include <levin/plugin.h>

#include "reduce.h"

namespace {

bool can_broadcast(c10::IntArrayRef a, c10::IntArrayRef b) {
  for (auto x = a.rbegin(), y = b.rbegin(); x != a.rend() && y != b.rend();
       ++x, ++y) {
    if (*x != *y && *x != 1 && *y != 1) {
      return false;
    }
  }
  return true;
}

class Consistency final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "consistency"; }
  static constexpr std::string_view help() {
    return "The distance between the output and a batch field.";
  }

  static levin::OptionTable option_table() {
    return {
        {"pair_field", "string", R"("original_logprobs")",
         "The field to stay close to. It is broadcast."},
        {"metric", "string", R"("mse")",
         "mse, l1, cosine (of the whole tensors) or kl (symmetric, by row)."},
        regularizers::Reduce::kOption};
  }

  explicit Consistency(const levin::Options& options)
      : field_(options.get("pair_field", "original_logprobs")),
        metric_(options.choice("metric", {"mse", "l1", "cosine", "kl"})),
        reduce_(options) {}

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    const at::Tensor& pair = data[field_];
    if (!can_broadcast(pair.sizes(), output.sizes())) {
      throw levin::Error(
          c10::str("the field \"", field_, "\" has the shape ", pair.sizes(),
                   ", expected one that broadcasts with the output's, ",
                   output.sizes()));
    }
    if (metric_ == "cosine") {
      const auto other = pair.to(output.scalar_type()).expand_as(output);
      const auto lengths =
          output.norm().clamp_min(1e-8) * other.norm().clamp_min(1e-8);
      return {.value = 1 - ((output * other).sum() / lengths)};
    }

    // If both sides give a class a log-probability of -inf, they do not differ
    // there, but the subtraction would give NaN.
    const auto gap =
        (output - pair).masked_fill(output.isneginf() & pair.isneginf(), 0);
    if (metric_ == "kl") {
      return {.value =
                  reduce_(((output.exp() - pair.exp()) * gap).sum(-1) / 2)};
    }
    return {.value = reduce_(metric_ == "mse" ? gap.square() : gap.abs())};
  }

 private:
  std::string field_;
  std::string metric_;
  regularizers::Reduce reduce_;
};

}  // namespace

LEVIN_PLUGIN(Consistency)
