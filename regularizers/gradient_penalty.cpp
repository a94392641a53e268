#include <algorithm>
#include <optional>

#include <ATen/ops/rand.h>
#include <c10/core/GradMode.h>

#include <levin/operators.h>
#include <levin/plugin.h>

namespace {

/// A function that the module offers, or else a built-in one.
levin::Function find_function(const levin::Options& option,
                              const std::string& name,
                              const levin::Context& context) {
  const auto offered = context.function_names();
  if (std::ranges::count(offered, name) > 0) {
    return context.function(name);
  }
  if (name == "sum") {
    return [](const at::Tensor& x) { return x.sum(); };
  }
  if (name == "mean") {
    return [](const at::Tensor& x) { return x.mean(); };
  }
  if (name == "sum_squares") {
    return [](const at::Tensor& x) { return x.square().sum(); };
  }
  option.fail(c10::str(
      "no function \"", name,
      "\". Expected sum, mean, sum_squares, or one that the module offers: ",
      offered.empty() ? "none" : c10::Join(", ", offered)));
}

/// Returns the tensor if it requires gradients, or else a detached alias that
/// does.
at::Tensor differentiable(const at::Tensor& tensor) {
  if (!tensor.is_floating_point()) {
    throw levin::Error(
        c10::str("cannot take a gradient with respect to a tensor of type ",
                 tensor.scalar_type(), "; expected floating point"));
  }
  return tensor.requires_grad() ? tensor : tensor.detach().requires_grad_();
}

class GradientPenalty final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "gradient_penalty"; }
  static constexpr std::string_view help() {
    return "(|gradient| - target_norm)^2. Inside the adversarial loss it "
           "defaults to WGAN-GP.";
  }

  static levin::OptionTable option_table() {
    return {
        {"mode", "string", R"("output")",
         "Where the gradient is taken: at the output, at a point "
         "interpolated between it and reference_field, or at an input field."},
        {"loss_fn", "string", "",
         "What is differentiated: sum, mean, sum_squares or a function "
         "that the module offers. Required, except in mode input, where it is "
         "otherwise each sample's loss."},
        {"target_norm", "number", "1", "The norm that costs nothing."},
        {"per_sample", "boolean", "false",
         "A norm and a mixing factor for each sample, and the mean "
         "penalty. True in mode input."},
        {"one_sided", "boolean", "false",
         "Only norms above the target cost anything."},
        {"field", "string", "",
         "A batch field to use in place of the output. Required in mode "
         "input."},
        {"reference_field", "string", R"("reference_logprobs")",
         "The other end of the interpolation."},
        {"mix", "number or string", "",
         "The output's share in the interpolation, or a field that holds "
         "it. Unset, it is random."}};
  }

  static constexpr std::string_view example_options() {
    return R"({"mode": "interpolated", "loss_fn": "sum_squares"})";
  }

  GradientPenalty(const levin::Options& options, const levin::Context& context)
      : target_norm_(
            options.get("target_norm", 1.0, levin::Range::at_least(0))),
        is_one_sided_(options.get("one_sided", false)) {
    const bool is_nested = context.is_nested();
    mode_ = is_nested
                ? options.choice("mode", {"interpolated", "input", "output"})
                : options.choice("mode", {"output", "interpolated", "input"});
    per_sample_ = options.get("per_sample", is_nested || mode_ == "input");

    if (is_nested) {
      field_ = options.get("field", mode_ == "interpolated" ? "fake" : "real");
    } else if (mode_ == "input" || options.contains("field")) {
      field_ = options.get<std::string>("field");
    }

    if (is_nested || mode_ != "input" || options.contains("loss_fn")) {
      const auto name = is_nested ? options.get("loss_fn", "adversary")
                                  : options.get<std::string>("loss_fn");
      function_ = find_function(options["loss_fn"], name, context);
    }

    if (mode_ == "interpolated") {
      read_interpolation(options, is_nested);
      return;
    }
    for (const char* key : {"mix", "reference_field"}) {
      if (options.contains(key)) {
        options[key].fail("only has an effect in the mode \"interpolated\"");
      }
    }
  }

  void prepare(levin::Batch& batch) override {
    if (!function_) {
      batch.set(field_, differentiable(batch[field_]));
    }
  }

  levin::Term compute(const levin::Batch& data, const at::Tensor& output,
                      const levin::Context& context) override {
    const c10::AutoGradMode with_gradients(true);
    at::Tensor point = field_.empty() ? output : data[field_];
    if (!point.defined()) {
      throw levin::Error("the step has no output; set Step::output");
    }
    if (point.numel() == 0) {
      throw levin::Error("the batch is empty, so there is no gradient to take");
    }
    if (mode_ == "interpolated") {
      point = interpolate(point, data, context);
    }

    if (function_) {
      point = differentiable(point);
      return {.value = penalty(context.gradient(function_(point), point))};
    }

    if (!context.base_loss().defined() || !point.requires_grad()) {
      throw levin::Error(
          "without a loss_fn, the mode \"input\" needs Step::loss, and "
          "prepare() to have run before the forward pass");
    }
    // Multiplying by the step's weight turns the mean loss into a sum, whose
    // gradient for each sample does not shrink as the batch grows.
    return {.value = penalty(context.gradient(
                context.base_loss() * context.step_weight(), point))};
  }

 private:
  void read_interpolation(const levin::Options& options, bool is_nested) {
    reference_field_ = options.get("reference_field",
                                   is_nested ? "real" : "reference_logprobs");
    if (options["mix"].type() == levin::Options::Type::kString) {
      mix_field_ = options.get<std::string>("mix");
    } else {
      mix_ = options.find<double>("mix", levin::Range::between(0, 1));
    }
  }

  at::Tensor interpolate(const at::Tensor& start, const levin::Batch& data,
                         const levin::Context& context) const {
    const at::Tensor& reference = data[reference_field_];
    if (reference.sizes() != start.sizes()) {
      throw levin::Error(c10::str("the field \"", reference_field_,
                                  "\" has the shape ", reference.sizes(),
                                  ", expected ", start.sizes()));
    }
    if (mix_) {
      return (*mix_ * start) + ((1 - *mix_) * reference);
    }

    // One factor, or one for each sample, shaped to broadcast.
    std::vector<int64_t> shape(start.dim(), 1);
    const int64_t count = per_sample_ && start.dim() > 0 ? start.size(0) : 1;
    auto mix = mix_field_.empty()
                   ? at::rand({count}, context.generator(), at::kDouble)
                   : data[mix_field_];
    if (mix.numel() != 1 && (shape.empty() || mix.numel() != start.size(0))) {
      throw levin::Error(c10::str(
          "the field \"", mix_field_, "\" has the shape ", mix.sizes(),
          ", expected one factor, or one for each sample of ", start.sizes()));
    }
    if (!shape.empty()) {
      shape.front() = mix.numel();
    }
    mix = mix.reshape(shape).to(start.scalar_type());
    if (mix.is_cpu() && !start.is_cpu()) {
      // A copy from memory that is not pinned would wait for the device.
      mix = mix.pin_memory().to(start.device(), /*non_blocking=*/true);
    }
    return (mix * start) + ((1 - mix) * reference);
  }

  at::Tensor penalty(const at::Tensor& gradient) const {
    const int64_t samples =
        per_sample_ && gradient.dim() > 0 ? gradient.size(0) : 1;
    const auto rows = gradient.reshape({samples, -1});
    if (target_norm_ == 0) {
      return rows.square().sum(1).mean();
    }
    // Unlike sqrt(sum of squares), norm() has a finite derivative at zero.
    const auto excess = rows.norm(2, {1}, /*keepdim=*/false) - target_norm_;
    return (is_one_sided_ ? excess.relu() : excess).square().mean();
  }

  double target_norm_;
  bool is_one_sided_;
  std::string mode_;
  bool per_sample_;
  std::string field_;         // empty for the output
  levin::Function function_;  // empty for each sample's loss

  std::string reference_field_;
  std::string mix_field_;
  std::optional<double> mix_;
};

}  // namespace

LEVIN_PLUGIN(GradientPenalty)
