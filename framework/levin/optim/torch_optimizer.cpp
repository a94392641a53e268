// Lets a torch::optim optimizer stand where a fused one does. LibTorch saves
// optimizer state by address and loads it by position; here it goes by name.
#include <map>

#include <c10/util/Type.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/optim.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/optim/algorithm.h>
#include <levin/optim/resized_rows.h>

namespace levin::detail {
namespace {

namespace optim = torch::optim;

// Each of these lists a state's fields once, for saving and for loading.
void visit_fields(optim::SGDParamState& state, auto&& visit) {
  visit("momentum_buffer", state.momentum_buffer());
}

void visit_fields(optim::AdagradParamState& state, auto&& visit) {
  visit("step", state.step());
  visit("sum", state.sum());
}

void visit_fields(optim::RMSpropParamState& state, auto&& visit) {
  visit("step", state.step());
  visit("square_avg", state.square_avg());
  visit("momentum_buffer", state.momentum_buffer());
  visit("grad_avg", state.grad_avg());
}

void visit_fields(optim::LBFGSParamState& state, auto&& visit) {
  visit("func_evals", state.func_evals());
  visit("n_iter", state.n_iter());
  visit("t", state.t());
  visit("prev_loss", state.prev_loss());
  visit("d", state.d());
  visit("H_diag", state.H_diag());
  visit("prev_flat_grad", state.prev_flat_grad());
  visit("old_dirs", state.old_dirs());
  visit("old_stps", state.old_stps());
  visit("ro", state.ro());
}

/// Adam's and AdamW's.
void visit_fields(auto& state, auto&& visit) {
  visit("step", state.step());
  visit("exp_avg", state.exp_avg());
  visit("exp_avg_sq", state.exp_avg_sq());
  visit("max_exp_avg_sq", state.max_exp_avg_sq());
}

struct FieldWriter {
  StateDict& saved;

  void operator()(const std::string& key, int64_t value) const {
    saved.set_integer(key, value);
  }
  void operator()(const std::string& key, double value) const {
    saved.set_number(key, value);
  }
  void operator()(const std::string& key, const at::Tensor& value) const {
    if (value.defined()) {
      saved.set(key, value);
    }
  }
  void operator()(const std::string& key,
                  const std::deque<at::Tensor>& list) const {
    for (size_t i = 0; i < list.size(); ++i) {
      saved.set(fmt::format("{}/{}", key, i), list[i]);
    }
  }
};

struct FieldReader {
  const StateDict& saved;
  const at::Tensor& parameter;

  void operator()(const std::string& key, int64_t& value) const {
    value = saved.integer(key);
  }
  void operator()(const std::string& key, double& value) const {
    value = saved.number(key);
  }
  void operator()(const std::string& key, at::Tensor& value) const {
    if (saved.contains(key)) {
      value = saved.tensor(key).to(parameter.options(), false, /*copy=*/true);
    }
  }
  void operator()(const std::string& key, std::deque<at::Tensor>& list) const {
    while (saved.contains(fmt::format("{}/{}", key, list.size()))) {
      const auto name = fmt::format("{}/{}", key, list.size());
      (*this)(name, list.emplace_back());
    }
  }
};

struct FieldResizer {
  const at::Tensor& from;
  const at::Tensor& fresh;

  void operator()(const std::string& /*key*/, at::Tensor& value) const {
    if (value.defined()) {
      value = has_same_rows(value, fresh)
                  ? resized_rows(value, from, fresh.clone())
                  : fresh.clone();
    }
  }
  void operator()(const std::string& /*key*/, auto& /*number*/) const {}
};

class TorchAlgorithm final : public Algorithm {
 public:
  TorchAlgorithm(std::shared_ptr<optim::Optimizer> optimizer,
                 const NamedTensors& names)
      : optimizer_(std::move(optimizer)) {
    if (!optimizer_) {
      throw Error("levin::Optimizer: the torch::optim optimizer is null");
    }

    NamedTensors held;
    for (const auto& group : optimizer_->param_groups()) {
      for (const auto& parameter : group.params()) {
        held.insert(std::to_string(held.size()), parameter);
      }
    }
    if (const auto nameless = without(held, names); !nameless.is_empty()) {
      throw Error(fmt::format(
          "levin::Optimizer: parameter {} ({}) is not among the named ones",
          nameless.front().key(), describe(nameless.front().value())));
    }
    parameters_ = without_repeats(without(names, without(names, held)));
    for (const auto& item : parameters_) {
      shapes_[item->unsafeGetTensorImpl()] = item->sizes().vec();
    }

    if (!with_state_type([](const auto& /*state*/) {})) {
      warn(fmt::format(
          "checkpoints cannot hold the state of the optimizer {}. Save it in "
          "the module's on_save_checkpoint",
          name()));
    }
  }

  std::string name() const override {
    const optim::Optimizer& optimizer = *optimizer_;
    const auto type = c10::demangle(typeid(optimizer).name());
    return type.substr(type.rfind(':') + 1);
  }

  NamedTensors parameters() const override { return parameters_; }

  void exclude(const NamedTensors& unwanted) override {
    parameters_ = without(parameters_, unwanted);
    for (auto& group : optimizer_->param_groups()) {
      for (const auto& item : unwanted) {
        std::erase_if(group.params(), [&](const at::Tensor& parameter) {
          return parameter.is_same(item.value());
        });
      }
    }
  }

  void resize(const at::Tensor& parameter, const at::Tensor& from) override {
    const optim::OptimizerParamGroup* group = group_of(parameter);
    if (group == nullptr) {
      return;
    }
    shapes_[parameter.unsafeGetTensorImpl()] = parameter.sizes().vec();

    // L-BFGS keeps its history over all parameters at once, and their total
    // size where nothing else can reset it.
    if (auto* lbfgs = dynamic_cast<optim::LBFGS*>(optimizer_.get())) {
      *lbfgs =
          optim::LBFGS(lbfgs->param_groups(),
                       dynamic_cast<optim::LBFGSOptions&>(lbfgs->defaults()));
      return;
    }

    const auto found =
        optimizer_->state().find(parameter.unsafeGetTensorImpl());
    if (found == optimizer_->state().end()) {
      return;
    }
    const c10::NoGradGuard no_grad;
    const auto* adagrad =
        dynamic_cast<const optim::AdagradOptions*>(&group->options());
    const at::Tensor fresh = at::full_like(
        parameter,
        adagrad == nullptr ? 0 : adagrad->initial_accumulator_value());
    const bool is_known = with_state_type([&]<typename State>(const State&) {
      visit_fields(dynamic_cast<State&>(*found->second),
                   FieldResizer{.from = from, .fresh = fresh});
    });
    if (!is_known) {
      optimizer_->state().erase(found);
    }
  }

  void step(const Closure& closure) override {
    check_nothing_was_added();
    check_shapes();
    optimizer_->step(closure);
  }

  bool needs_closure() const override { return is<optim::LBFGS>(); }

  size_t group_count() const override {
    return optimizer_->param_groups().size();
  }
  double lr(size_t group) const override { return options(group).get_lr(); }
  void set_lr(size_t group, double lr) override { options(group).set_lr(lr); }

  bool set_momentum(size_t group, double momentum) override {
    auto* any = &options(group);
    if (auto* sgd = dynamic_cast<optim::SGDOptions*>(any)) {
      sgd->momentum(momentum);
    } else if (auto* rmsprop = dynamic_cast<optim::RMSpropOptions*>(any)) {
      rmsprop->momentum(momentum);
    } else if (auto* adam = dynamic_cast<optim::AdamOptions*>(any)) {
      std::get<0>(adam->betas()) = momentum;
    } else if (auto* adamw = dynamic_cast<optim::AdamWOptions*>(any)) {
      std::get<0>(adamw->betas()) = momentum;
    } else {
      return false;
    }
    return true;
  }

  void save(StateDict& state) const override {
    check_shapes();
    with_state_type([&]<typename State>(const State& /*type*/) {
      for (const auto& item : parameters_) {
        const auto found =
            optimizer_->state().find(item->unsafeGetTensorImpl());
        if (found != optimizer_->state().end()) {
          StateDict own;
          visit_fields(dynamic_cast<State&>(*found->second), FieldWriter{own});
          state.insert(item.key() + "/", own);
        }
      }
    });
  }

  void load(const StateDict& state, Ownership /*ownership*/) override {
    with_state_type([&]<typename State>(const State& /*type*/) {
      optimizer_->state().clear();
      for (const auto& item : parameters_) {
        const StateDict own = state.under(item.key() + "/");
        if (!own.empty()) {
          auto loaded = std::make_unique<State>();
          visit_fields(*loaded,
                       FieldReader{.saved = own, .parameter = item.value()});
          optimizer_->state()[item->unsafeGetTensorImpl()] = std::move(loaded);
        }
      }
    });
  }

 private:
  /// Null if the optimizer does not hold the parameter.
  const optim::OptimizerParamGroup* group_of(const at::Tensor& tensor) const {
    for (const auto& group : optimizer_->param_groups()) {
      for (const at::Tensor& parameter : group.params()) {
        if (parameter.is_same(tensor)) {
          return &group;
        }
      }
    }
    return nullptr;
  }

  /// Its gradient would never be zeroed, clipped or checked.
  void check_nothing_was_added() const {
    for (const auto& group : optimizer_->param_groups()) {
      for (const at::Tensor& parameter : group.params()) {
        if (!shapes_.contains(parameter.unsafeGetTensorImpl())) {
          throw Error(fmt::format(
              "{} has been given a further parameter ({}) since the "
              "levin::Optimizer was made. Give it all its parameters at the "
              "start, and freeze those that are to wait",
              name(), describe(parameter)));
        }
      }
    }
  }

  /// LibTorch would fail halfway through a step, or broadcast the old state.
  void check_shapes() const {
    for (const auto& item : parameters_) {
      const c10::TensorImpl* key = item->unsafeGetTensorImpl();
      std::vector<int64_t>& shape = shapes_.at(key);
      if (item->sizes().equals(shape)) {
        continue;
      }
      if (optimizer_->state().count(item->unsafeGetTensorImpl()) > 0) {
        throw Error(fmt::format(
            "\"{}\" is now {}, but {} has state for the shape {}. Erase that "
            "from the optimizer's state()",
            item.key(), describe(item.value()), name(), shape));
      }
      shape = item->sizes().vec();
    }
  }

  template <typename Kind>
  bool is() const {
    return dynamic_cast<const Kind*>(optimizer_.get()) != nullptr;
  }

  /// Calls `action` with a blank state of the optimizer's type, if it is known.
  template <typename Action>
  bool with_state_type(const Action& action) const {
    if (is<optim::SGD>()) {
      action(optim::SGDParamState());
    } else if (is<optim::Adam>()) {
      action(optim::AdamParamState());
    } else if (is<optim::AdamW>()) {
      action(optim::AdamWParamState());
    } else if (is<optim::Adagrad>()) {
      action(optim::AdagradParamState());
    } else if (is<optim::RMSprop>()) {
      action(optim::RMSpropParamState());
    } else if (is<optim::LBFGS>()) {
      action(optim::LBFGSParamState());
    } else {
      return false;
    }
    return true;
  }

  optim::OptimizerOptions& options(size_t group) const {
    return optimizer_->param_groups()[group].options();
  }

  std::shared_ptr<optim::Optimizer> optimizer_;
  NamedTensors parameters_;
  mutable std::map<const c10::TensorImpl*, std::vector<int64_t>> shapes_;
};

}  // namespace

std::unique_ptr<Algorithm> adapt_torch_optimizer(
    std::shared_ptr<optim::Optimizer> optimizer, const NamedTensors& names) {
  return std::make_unique<TorchAlgorithm>(std::move(optimizer), names);
}

}  // namespace levin::detail
