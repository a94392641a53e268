// SGD, Adam and AdamW on LibTorch's fused kernels, with PyTorch's options.
#include <algorithm>

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/view_as_real.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/pattern.h>
#include <levin/core/tensors.h>
#include <levin/optim/algorithm.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

struct Hyperparameters {
  double lr = 1e-3;
  double weight_decay = 0;
  bool maximize = false;

  double momentum = 0;
  double dampening = 0;
  bool nesterov = false;

  std::vector<double> betas = {0.9, 0.999};
  double eps = 1e-8;
  bool amsgrad = false;
};

/// What `options` does not set comes from `base`.
Hyperparameters read_hyperparameters(const Options& options, bool is_sgd,
                                     Hyperparameters base) {
  constexpr auto kNotNegative = Range::at_least(0);
  base.lr = options.get("lr", base.lr, kNotNegative);
  base.weight_decay =
      options.get("weight_decay", base.weight_decay, kNotNegative);
  base.maximize = options.get("maximize", base.maximize);

  if (is_sgd) {
    base.momentum = options.get("momentum", base.momentum, kNotNegative);
    base.dampening = options.get("dampening", base.dampening);
    base.nesterov = options.get("nesterov", base.nesterov);
    if (base.nesterov && (base.momentum == 0 || base.dampening != 0)) {
      options["nesterov"].fail("needs a momentum above 0 and no dampening");
    }
  } else {
    base.betas = options.get("betas", base.betas,
                             {.low = 0, .high = 1, .excludes_high = true});
    if (base.betas.size() != 2) {
      options["betas"].fail(
          fmt::format("expected two numbers, found {}", base.betas.size()));
    }
    base.eps = options.get("eps", base.eps, kNotNegative);
    base.amsgrad = options.get("amsgrad", base.amsgrad);
  }
  options.reject_unknown_keys();
  return base;
}

/// A parameter and its state, which is made when it first has a gradient.
struct Trained {
  std::string name;
  at::Tensor parameter;
  at::Tensor momentum_buffer{}, step{}, exp_avg{}, exp_avg_sq{},
      max_exp_avg_sq{};
};

constexpr std::array<std::pair<const char*, at::Tensor Trained::*>, 5>
    kStateFields = {{
        {"momentum_buffer", &Trained::momentum_buffer},
        {"step", &Trained::step},
        {"exp_avg", &Trained::exp_avg},
        {"exp_avg_sq", &Trained::exp_avg_sq},
        {"max_exp_avg_sq", &Trained::max_exp_avg_sq},
    }};

struct ParameterGroup {
  Hyperparameters options;
  std::vector<Trained> members;
};

/// The tensor lists of one kernel call. The kernels walk raw memory, so each
/// parameter's tensors must be dense and laid out alike.
class KernelCall {
 public:
  std::vector<at::Tensor> parameters, gradients, first, second, largest, steps;

  void add(const Trained& trained) {
    current_ = trained.parameter;
    if (!current_.is_non_overlapping_and_dense()) {
      current_ = copies_.emplace_back(current_, current_.contiguous()).second;
    }
    at::Tensor gradient = trained.parameter.grad();
    if (gradient.is_sparse()) {
      gradient = gradient.to_dense();
    }
    append(parameters, current_);
    append(gradients, gradient);
  }

  /// Appends a tensor that goes with the parameter added last.
  void append(std::vector<at::Tensor>& list, at::Tensor& tensor) {
    if (!tensor.defined()) {
      tensor = at::zeros_like(current_);
    } else if (tensor.strides() != current_.strides()) {
      tensor = at::empty_like(current_).copy_(tensor);
    }
    list.push_back(tensor.is_complex() ? at::view_as_real(tensor) : tensor);
  }

  void write_back() const {
    for (const auto& [parameter, copy] : copies_) {
      parameter.copy_(copy);
    }
  }

 private:
  at::Tensor current_;
  std::vector<std::pair<at::Tensor, at::Tensor>> copies_;
};

bool is_small(const Trained& trained) {
  return trained.parameter.is_cpu() && trained.parameter.numel() < kFewElements;
}

/// A kernel call takes one type on one device, and SGD's is for first steps or
/// for later ones. The kernels wake every thread for each tensor, so small ones
/// have a call of their own.
std::vector<std::vector<Trained*>> split_into_calls(ParameterGroup& group) {
  std::vector<std::vector<Trained*>> calls;
  for (Trained& trained : group.members) {
    if (!trained.parameter.grad().defined()) {
      continue;
    }
    const auto call = std::ranges::find_if(calls, [&](const auto& members) {
      const Trained& other = *members.front();
      return other.parameter.dtype() == trained.parameter.dtype() &&
             other.parameter.device() == trained.parameter.device() &&
             is_small(other) == is_small(trained) &&
             other.momentum_buffer.defined() ==
                 trained.momentum_buffer.defined();
    });
    (call == calls.end() ? calls.emplace_back() : *call).push_back(&trained);
  }
  return calls;
}

void step_sgd(const std::vector<Trained*>& members,
              const Hyperparameters& options) {
  const bool is_first_step =
      options.momentum != 0 && !members.front()->momentum_buffer.defined();
  KernelCall call;
  for (Trained* trained : members) {
    call.add(*trained);
    if (options.momentum != 0) {
      call.append(call.first, trained->momentum_buffer);
    }
  }
  at::_fused_sgd_(call.parameters, call.gradients, call.first,
                  options.weight_decay, options.momentum, options.lr,
                  options.dampening, options.nesterov, options.maximize,
                  is_first_step);
  call.write_back();
}

void step_adam(const std::vector<Trained*>& members,
               const Hyperparameters& options, bool decouples_decay) {
  KernelCall call;
  for (Trained* trained : members) {
    call.add(*trained);
    call.append(call.first, trained->exp_avg);
    call.append(call.second, trained->exp_avg_sq);
    if (options.amsgrad) {
      call.append(call.largest, trained->max_exp_avg_sq);
    }
    if (!trained->step.defined()) {
      trained->step =
          at::zeros({}, trained->parameter.options().dtype(at::kFloat));
    }
    call.steps.push_back(trained->step);
  }

  if (call.steps.front().is_cpu()) {
    for (const auto& step : call.steps) {
      *step.data_ptr<float>() += 1;  // add_ would cost microseconds each
    }
  } else {
    at::_foreach_add_(call.steps, 1);
  }

  const auto kernel = decouples_decay ? at::_ops::_fused_adamw_::call
                                      : at::_ops::_fused_adam_::call;
  kernel(call.parameters, call.gradients, call.first, call.second, call.largest,
         call.steps, options.lr, options.betas[0], options.betas[1],
         options.weight_decay, options.eps, options.amsgrad, options.maximize,
         std::nullopt, std::nullopt);
  call.write_back();
}

class FusedAlgorithm final : public Algorithm {
 public:
  FusedAlgorithm(const Options& spec, const NamedTensors& parameters)
      : name_(spec.choice("name", {"adam", "adamw", "sgd"})) {
    const auto defaults =
        read_hyperparameters(spec["options"], is_sgd(),
                             {.weight_decay = name_ == "adamw" ? 1e-2 : 0});

    // A parameter belongs to the first group whose pattern matches it.
    NamedTensors rest = without_repeats(parameters);
    for (const auto& group : spec["groups"].items()) {
      const auto others =
          without(rest, select_by_name(parameters, group["parameters"]));
      if (others.size() == rest.size()) {
        group["parameters"].fail(
            "earlier groups have taken all that this matches");
      }
      groups_.push_back(make_group(
          without(rest, others),
          read_hyperparameters(group["options"], is_sgd(), defaults)));
      rest = others;
    }
    if (!rest.is_empty() || groups_.empty()) {
      groups_.insert(groups_.begin(), make_group(rest, defaults));
    }
    spec.reject_unknown_keys();
  }

  std::string name() const override { return name_; }

  NamedTensors parameters() const override {
    NamedTensors parameters;
    for (const auto& group : groups_) {
      for (const auto& trained : group.members) {
        parameters.insert(trained.name, trained.parameter);
      }
    }
    return parameters;
  }

  void exclude(const NamedTensors& unwanted) override {
    const auto kept = without(parameters(), unwanted);
    for (auto& group : groups_) {
      std::erase_if(group.members, [&](const Trained& trained) {
        return !kept.contains(trained.name);
      });
    }
  }

  void step(const Closure& closure) override {
    if (closure) {
      closure();
    }
    const c10::NoGradGuard no_grad;
    for (auto& group : groups_) {
      for (const auto& members : split_into_calls(group)) {
        const OneThreadGuard one_thread(is_small(*members.front()));
        if (is_sgd()) {
          step_sgd(members, group.options);
        } else {
          step_adam(members, group.options, name_ == "adamw");
        }
      }
    }
  }

  size_t group_count() const override { return groups_.size(); }
  double lr(size_t group) const override { return groups_[group].options.lr; }
  void set_lr(size_t group, double lr) override {
    groups_[group].options.lr = lr;
  }

  bool set_momentum(size_t group, double momentum) override {
    auto& options = groups_[group].options;
    (is_sgd() ? options.momentum : options.betas[0]) = momentum;
    return true;
  }

  void save(StateDict& state) const override {
    for (const auto& group : groups_) {
      for (const auto& trained : group.members) {
        for (const auto& [key, field] : kStateFields) {
          if ((trained.*field).defined()) {
            state.set(trained.name + "/" + key, trained.*field);
          }
        }
      }
    }
  }

  void load(const StateDict& state) override {
    for (auto& group : groups_) {
      for (auto& trained : group.members) {
        for (const auto& [key, field] : kStateFields) {
          const auto name = trained.name + "/" + key;
          const auto& parameter = trained.parameter;
          (trained.*field).reset();
          if (state.contains(name)) {
            trained.*field =
                field == &Trained::step
                    ? at::zeros({}, parameter.options().dtype(at::kFloat))
                    : at::empty_like(parameter);
            state.copy_to(name, trained.*field);
          }
        }
      }
    }
  }

 private:
  bool is_sgd() const { return name_ == "sgd"; }

  static ParameterGroup make_group(const NamedTensors& parameters,
                                   const Hyperparameters& options) {
    ParameterGroup group{.options = options, .members = {}};
    for (const auto& item : parameters) {
      if (item->defined()) {
        group.members.push_back(
            {.name = item.key(), .parameter = item.value()});
      }
    }
    return group;
  }

  std::string name_;
  std::vector<ParameterGroup> groups_;
};

}  // namespace

std::unique_ptr<Algorithm> make_fused_algorithm(
    const Options& spec, const NamedTensors& parameters) {
  return std::make_unique<FusedAlgorithm>(spec, parameters);
}

}  // namespace levin::detail
