// The optimizers that are built in, with PyTorch's options and defaults. Each
// class has the name of PyTorch's, which lr_monitor logs.
#include <array>
#include <cmath>

#include <ATen/Parallel.h>
#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/rsub.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

#include <levin/optim/maker.h>
#include <levin/optim/update_rule.h>
#include <levin/runtime/loops/adam.h>
#include <levin/runtime/tuning.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

constexpr auto kNotNegative = Range::at_least(0);

/// A rule whose work is one of LibTorch's fused kernels.
class FusedRule : public UpdateRule {
 public:
  bool is_elementwise() const final { return true; }
  bool handles_skip() const final { return true; }

 protected:
  static std::optional<at::Tensor> flag_of(const Update& update) {
    return update.skip().defined() ? std::optional(update.skip())
                                   : std::nullopt;
  }
};

class SGD final : public FusedRule {
 public:
  explicit SGD(const Options& options)
      : weight_decay_(options.get("weight_decay", 0.0, kNotNegative)),
        maximize_(options.get("maximize", false)),
        momentum_(options.get("momentum", 0.0, kNotNegative)),
        dampening_(options.get("dampening", 0.0)),
        nesterov_(options.get("nesterov", false)) {
    if (nesterov_ && (momentum_ == 0 || dampening_ != 0)) {
      options["nesterov"].fail("needs a momentum above 0 and no dampening");
    }
  }

  NamedTensors initial_state(const at::Tensor& parameter) const override {
    NamedTensors state;
    if (momentum_ != 0) {
      state.insert("momentum_buffer", at::zeros_like(parameter));
    }
    return state;
  }

  void update(Update& update) override {
    const bool has_momentum = momentum_ != 0;
    at::_fused_sgd_(
        update.parameters(), update.gradients(),
        has_momentum ? at::TensorList(update.state("momentum_buffer"))
                     : at::TensorList(),
        weight_decay_, momentum_, update.lr(), dampening_, nesterov_, maximize_,
        has_momentum && update.is_first(0), std::nullopt, flag_of(update));
  }

  bool set_momentum(double momentum) override {
    momentum_ = momentum;
    return true;
  }

 private:
  double weight_decay_;
  bool maximize_;
  double momentum_;
  double dampening_;
  bool nesterov_;
};

class Adam : public FusedRule {
 public:
  explicit Adam(const Options& options, bool decouples_decay = false)
      : decouples_decay_(decouples_decay),
        weight_decay_(options.get("weight_decay", decouples_decay ? 1e-2 : 0,
                                  kNotNegative)),
        maximize_(options.get("maximize", false)),
        betas_(options.get<std::vector<double>>(
            "betas", {0.9, 0.999},
            {.low = 0, .high = 1, .excludes_high = true})),
        eps_(options.get("eps", 1e-8, kNotNegative)),
        amsgrad_(options.get("amsgrad", false)) {
    if (betas_.size() != 2) {
      options["betas"].fail(
          fmt::format("expected two numbers, found {}", betas_.size()));
    }
  }

  NamedTensors initial_state(const at::Tensor& parameter) const override {
    NamedTensors state = {
        {"step", at::zeros({}, parameter.options().dtype(at::kFloat))},
        {"exp_avg", at::zeros_like(parameter)},
        {"exp_avg_sq", at::zeros_like(parameter)}};
    if (amsgrad_) {
      state.insert("max_exp_avg_sq", at::zeros_like(parameter));
    }
    return state;
  }

  void update(Update& update) override {
    const at::TensorList steps = update.state("step");
    const std::optional<at::Tensor> skip = flag_of(update);
    count_step(steps, skip);

    const at::Tensor& first = update.parameters().front();
    if (Tuning::current() != nullptr && first.is_cpu() &&
        first.scalar_type() == at::kFloat && !amsgrad_ && !skip) {
      update_on_tuned_path(update);
      return;
    }

    const auto kernel = decouples_decay_ ? at::_ops::_fused_adamw_::call
                                         : at::_ops::_fused_adam_::call;
    kernel(update.parameters(), update.gradients(), update.state("exp_avg"),
           update.state("exp_avg_sq"),
           amsgrad_ ? at::TensorList(update.state("max_exp_avg_sq"))
                    : at::TensorList(),
           steps, update.lr(), betas_[0], betas_[1], weight_decay_, eps_,
           amsgrad_, maximize_, std::nullopt, skip);
  }

  bool set_momentum(double momentum) override {
    betas_[0] = momentum;
    return true;
  }

 private:
  AdamFactors factors_at(double step, double lr) const {
    const auto single = [](double number) {
      return static_cast<float>(number);
    };
    return {
        .gradient_sign = maximize_ ? -1.0F : 1.0F,
        .weight_in_gradient = decouples_decay_ ? 0 : single(weight_decay_),
        .weight_kept = decouples_decay_ ? single(1 - (lr * weight_decay_)) : 1,
        .one_minus_beta1 = single(1 - betas_[0]),
        .beta2 = single(betas_[1]),
        .one_minus_beta2 = single(1 - betas_[1]),
        .root_of_correction = single(std::sqrt(1 - std::pow(betas_[1], step))),
        .eps = single(eps_),
        .step_size = single(lr / (1 - std::pow(betas_[0], step)))};
  }

  /// For small parameters, LibTorch's kernel takes longer to start than to run.
  void update_on_tuned_path(const Update& update) const {
    const at::TensorList steps = update.state("step");
    const at::TensorList averages = update.state("exp_avg");
    const at::TensorList squares = update.state("exp_avg_sq");

    AdamFactors factors{};
    float latest_step = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      const float step = *steps[i].const_data_ptr<float>();
      if (std::exchange(latest_step, step) != step) {
        factors = factors_at(step, update.lr());
      }

      const AdamArrays arrays{
          .weights = update.parameters()[i].data_ptr<float>(),
          .gradients = update.gradients()[i].const_data_ptr<float>(),
          .averages = averages[i].data_ptr<float>(),
          .squares = squares[i].data_ptr<float>()};
      const int64_t count = averages[i].numel();
      const int64_t threads = count < kFewElements ? 1 : at::get_num_threads();
      in_parts(count, threads, [&](int64_t begin, int64_t end) {
        adam_update(factors, arrays, begin, end);
      });
    }
  }

  static void count_step(at::TensorList steps,
                         const std::optional<at::Tensor>& skip) {
    if (skip) {
      at::_foreach_add_(steps, at::rsub(*skip, 1));
      return;
    }
    if (!steps.front().is_cpu()) {
      at::_foreach_add_(steps, 1);
      return;
    }
    for (const auto& step : steps) {
      *step.data_ptr<float>() += 1;  // add_ would cost microseconds each
    }
  }

  bool decouples_decay_;
  double weight_decay_;
  bool maximize_;
  std::vector<double> betas_;
  double eps_;
  bool amsgrad_;
};

class AdamW final : public Adam {
 public:
  explicit AdamW(const Options& options)
      : Adam(options, /*decouples_decay=*/true) {}
};

constexpr std::array kUpdateRules = {
    BuiltIn::of<Adam>("adam"),
    BuiltIn::of<AdamW>("adamw"),
    BuiltIn::of<SGD>("sgd"),
};

}  // namespace

std::span<const BuiltIn> built_in_rules() {
  return kUpdateRules;
}

}  // namespace levin::detail
