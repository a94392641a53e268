#include <optional>

#include <levin/plugin.h>

#include "target.h"

namespace {

using regularizers::Scale;
using regularizers::sum_over;
using regularizers::Target;

class L2 final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "l2"; }
  static constexpr std::string_view help() {
    return "lambda * sum (t - center)^2, with no half and no root.";
  }

  static levin::OptionTable option_table() {
    return Target::with({Scale::kLambda,
                         Scale::kReduction,
                         {"center", "string or number", R"("none")",
                          "none, mean (of all elements) or a number."},
                         {"clip", "string or number", R"("none")",
                          "Clamps t - center to [-clip, clip]."}});
  }

  L2(const levin::Options& options, const levin::Context& context)
      : target_(options, context), scale_(options) {
    if (is_number(options["center"])) {
      center_ = options.get<double>("center");
    } else {
      centers_on_mean_ = options.choice("center", {"none", "mean"}) == "mean";
    }
    if (is_number(options["clip"])) {
      clip_ = options["clip"].as<double>(levin::Range::at_least(0));
    } else {
      options.choice("clip", {"none"});
    }
  }

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& /*context*/) override {
    const auto tensors = target_.of(data, output);
    const double count = regularizers::element_count(tensors);
    const auto mean =
        centers_on_mean_
            ? sum_over(tensors, [](const at::Tensor& t) { return t; }) / count
            : at::Tensor();

    const auto sum = sum_over(tensors, [&](at::Tensor t) {
      t = mean.defined() ? t - mean : t;
      t = center_ ? t - *center_ : t;
      return (clip_ ? t.clamp(-*clip_, *clip_) : t).square();
    });
    const auto plain_sum =
        mean.defined() || center_ || clip_
            ? sum_over(tensors,
                       [](const at::Tensor& t) { return t.detach().square(); })
            : sum.detach();

    const auto value = scale_(sum, tensors);
    levin::Term term{
        .value = value,
        .metrics = {{"l2_raw", value}, {"l2_mean", plain_sum / count}}};
    if (center_) {
      term.metrics.emplace_back("center", *center_);
    }
    return term;
  }

 private:
  static bool is_number(const levin::Options& value) {
    return value.has_value() && value.type() != levin::Options::Type::kString;
  }

  Target target_;
  Scale scale_;
  bool centers_on_mean_ = false;
  std::optional<double> center_;
  std::optional<double> clip_;
};

}  // namespace

LEVIN_PLUGIN(L2)
