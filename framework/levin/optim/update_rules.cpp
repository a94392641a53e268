// The optimizers that a config can name, with PyTorch's options and defaults.
// To add one, write its class and give it a row in the table at the end.
#include <array>
#include <cmath>

#include <ATen/Parallel.h>
#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/rsub.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <levin/optim/fused_arguments.h>
#include <levin/optim/update_rule.h>
#include <levin/runtime/loops/adam.h>
#include <levin/runtime/tuning.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

constexpr auto kNotNegative = Range::at_least(0);

class Sgd final : public UpdateRule {
 public:
  void read(const Options& options) override {
    lr = options.get("lr", lr, kNotNegative);
    weight_decay_ = options.get("weight_decay", weight_decay_, kNotNegative);
    maximize_ = options.get("maximize", maximize_);
    momentum_ = options.get("momentum", momentum_, kNotNegative);
    dampening_ = options.get("dampening", dampening_);
    nesterov_ = options.get("nesterov", nesterov_);
    if (nesterov_ && (momentum_ == 0 || dampening_ != 0)) {
      options["nesterov"].fail("needs a momentum above 0 and no dampening");
    }
  }

  std::vector<std::string> state_names() const override {
    return {"momentum_buffer"};
  }

  void update(std::span<TrainedParameter* const> parameters,
              const std::optional<at::Tensor>& skip) const override {
    const bool is_first_step =
        momentum_ != 0 && !parameters.front()->state[0].defined();
    if (is_first_step && skip && skip->item<float>() != 0) {
      return;  // the next step must be the first one
    }

    FusedArguments arguments;
    TensorRow momentum_buffers;
    for (TrainedParameter* parameter : parameters) {
      arguments.add(parameter->value);
      if (momentum_ != 0) {
        momentum_buffers.push_back(arguments.matching(parameter->state[0]));
      }
    }

    at::_fused_sgd_(arguments.parameters, arguments.gradients, momentum_buffers,
                    weight_decay_, momentum_, lr, dampening_, nesterov_,
                    maximize_, is_first_step, std::nullopt, skip);
    arguments.write_back();
  }

  bool set_momentum(double momentum) override {
    momentum_ = momentum;
    return true;
  }

 private:
  double weight_decay_ = 0;
  bool maximize_ = false;
  double momentum_ = 0;
  double dampening_ = 0;
  bool nesterov_ = false;
};

/// With decoupled weight decay, it is AdamW.
template <bool kDecouplesDecay>
class Adam final : public UpdateRule {
 public:
  void read(const Options& options) override {
    lr = options.get("lr", lr, kNotNegative);
    weight_decay_ = options.get("weight_decay", weight_decay_, kNotNegative);
    maximize_ = options.get("maximize", maximize_);
    betas_ = options.get("betas", betas_,
                         {.low = 0, .high = 1, .excludes_high = true});
    if (betas_.size() != 2) {
      options["betas"].fail(
          fmt::format("expected two numbers, found {}", betas_.size()));
    }
    eps_ = options.get("eps", eps_, kNotNegative);
    amsgrad_ = options.get("amsgrad", amsgrad_);
  }

  std::vector<std::string> state_names() const override {
    return {"step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  }

  void update(std::span<TrainedParameter* const> parameters,
              const std::optional<at::Tensor>& skip) const override {
    FusedArguments arguments;
    TensorRow steps, averages, squares, largest_squares;
    for (TrainedParameter* parameter : parameters) {
      auto& state = parameter->state;
      if (!state[kStep].defined()) {
        state[kStep] =
            at::zeros({}, parameter->value.options().dtype(at::kFloat));
      }
      if (state[kStep].device() != parameter->value.device()) {
        state[kStep] = state[kStep].to(parameter->value.device());
      }
      steps.push_back(state[kStep]);

      arguments.add(parameter->value);
      averages.push_back(arguments.matching(state[kAverage]));
      squares.push_back(arguments.matching(state[kSquare]));
      if (amsgrad_) {
        largest_squares.push_back(arguments.matching(state[kLargestSquare]));
      }
    }
    count_step(steps, skip);

    const at::Tensor& first = arguments.parameters.front();
    if (Tuning::current() != nullptr && first.is_cpu() &&
        first.scalar_type() == at::kFloat && !amsgrad_ && !skip) {
      update_on_tuned_path(arguments, steps, averages, squares);
      arguments.write_back();
      return;
    }

    const auto kernel = kDecouplesDecay ? at::_ops::_fused_adamw_::call
                                        : at::_ops::_fused_adam_::call;
    kernel(arguments.parameters, arguments.gradients, averages, squares,
           largest_squares, steps, lr, betas_[0], betas_[1], weight_decay_,
           eps_, amsgrad_, maximize_, std::nullopt, skip);
    arguments.write_back();
  }

  bool set_momentum(double momentum) override {
    betas_[0] = momentum;
    return true;
  }

 private:
  /// The positions in state_names().
  enum : uint8_t { kStep, kAverage, kSquare, kLargestSquare };

  AdamFactors factors_at(double step) const {
    const auto single = [](double number) {
      return static_cast<float>(number);
    };
    return {
        .gradient_sign = maximize_ ? -1.0F : 1.0F,
        .weight_in_gradient = kDecouplesDecay ? 0 : single(weight_decay_),
        .weight_kept = kDecouplesDecay ? single(1 - (lr * weight_decay_)) : 1,
        .one_minus_beta1 = single(1 - betas_[0]),
        .beta2 = single(betas_[1]),
        .one_minus_beta2 = single(1 - betas_[1]),
        .root_of_correction = single(std::sqrt(1 - std::pow(betas_[1], step))),
        .eps = single(eps_),
        .step_size = single(lr / (1 - std::pow(betas_[0], step)))};
  }

  /// For small parameters, LibTorch's kernel takes longer to start than to run.
  void update_on_tuned_path(const FusedArguments& arguments,
                            at::TensorList steps, at::TensorList averages,
                            at::TensorList squares) const {
    AdamFactors factors{};
    float latest_step = 0;
    for (size_t i = 0; i < steps.size(); ++i) {
      const float step = *steps[i].const_data_ptr<float>();
      if (std::exchange(latest_step, step) != step) {
        factors = factors_at(step);
      }

      const AdamArrays arrays{
          .weights = arguments.parameters[i].data_ptr<float>(),
          .gradients = arguments.gradients[i].const_data_ptr<float>(),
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

  double weight_decay_ = kDecouplesDecay ? 1e-2 : 0;
  bool maximize_ = false;
  std::vector<double> betas_ = {0.9, 0.999};
  double eps_ = 1e-8;
  bool amsgrad_ = false;
};

template <typename Rule>
std::unique_ptr<UpdateRule> make_rule(const UpdateRule* like) {
  return like == nullptr
             ? std::make_unique<Rule>()
             : std::make_unique<Rule>(static_cast<const Rule&>(*like));
}

constexpr auto kUpdateRules = std::to_array<UpdateRuleKind>({
    {"adam", "Adam", make_rule<Adam<false>>},
    {"adamw", "AdamW", make_rule<Adam<true>>},
    {"sgd", "SGD", make_rule<Sgd>},
});

}  // namespace

std::span<const UpdateRuleKind> update_rule_kinds() {
  return kUpdateRules;
}

}  // namespace levin::detail
