#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/tensors.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/support/modules.h>
#include <levin/train/step/manual_optimization.h>

namespace levin::detail {
namespace {

void check_suits_manual(const RunConfig& config) {
  if (config.trainer.accumulate_grad_batches > 1) {
    config.trainer.keys["accumulate_grad_batches"].fail(
        "has no effect under manual optimization; do it in training_step");
  }
  if (!config.terms.empty()) {
    const bool is_loss = config.terms.front().plugin.kind == PluginKind::kLoss;
    config.json[is_loss ? "losses" : "regularizers"].fail(
        "cannot be applied under manual optimization. Use a levin::Objective "
        "in training_step");
  }
}

}  // namespace

ManualOptimization::ManualOptimization(const OptimizationParts& parts)
    : optimizers_(parts.optimizers),
      module_(parts.module),
      sync_(std::make_shared<ManualSync>(parts.group, optimizers_,
                                         parts.sync_options())),
      updater_(sync_, parts.updater_options()) {
  check_suits_manual(parts.config);
  if (optimizers_.empty()) {
    parts.finite->check_at_once();  // the module must be updating by itself
  }
  for (size_t i = 0; i < optimizers_.size(); ++i) {
    optimizers_[i].parts().managed_step =
        std::bind_front(&ManualOptimization::step, this, i);
  }
}

ManualOptimization::~ManualOptimization() {
  // The module may keep its optimizers after the run.
  for (const auto& optimizer : optimizers_) {
    optimizer.parts().managed_step = nullptr;
  }
}

void ManualOptimization::begin_batch(int64_t samples) {
  samples_in_step_ = static_cast<double>(samples);
  on_host({"the start of the batch", Timing::kAfter}, [this, samples] {
    batch_samples_ = static_cast<double>(samples);
    sync_->begin_batch(batch_samples_);
  });
}

void ManualOptimization::backward(const at::Tensor& loss, bool retain_graph) {
  if (!loss.defined() || loss.numel() != 1) {
    throw Error(fmt::format(
        "manual_backward: the loss is {}, expected a scalar", describe(loss)));
  }
  updater_.options().finite->check(
      loss, "manual_backward: the loss at step {step} is {value}", "");
  updater_.backward(loss, samples_in_step_, retain_graph);
}

void ManualOptimization::step(size_t optimizer, const Closure& closure) {
  if (closure) {
    refuse_to_compile(kUsesClosure);
  }
  on_host({"Optimizer::step", Timing::kInPlace, &optimizers_[optimizer]},
          [this, optimizer, closure] {
            sync_->before_step(
                {.optimizer = optimizer, .has_closure = bool(closure)});
            update(optimizer, batch_samples_, closure);
          });
}

void ManualOptimization::update(size_t optimizer, double weight,
                                const Closure& closure) {
  bool& is_inside = optimizers_[optimizer].parts().is_in_managed_step;
  is_inside = true;
  const auto leave = c10::make_scope_exit([&] { is_inside = false; });
  updater_.step(optimizers_[optimizer], {.factor = weight, .weight = weight},
                sync_->with_join(closure));
}

void ManualOptimization::end_batch(const BatchLoss& /*loss*/,
                                   WindowPosition /*position*/) {
  on_host({"the end of the batch", Timing::kInPlace},
          [this] { finish_batch(); });
}

void ManualOptimization::finish_batch() {
  // Other ranks may still be in training_step. This one takes their steps too.
  while (const auto step = sync_->join()) {
    const Closure no_loss = [] { return at::Tensor(); };
    update(step->optimizer, 0, step->has_closure ? no_loss : nullptr);
  }
  updater_.options().scaler->update();
}

// Only the module knows whether it still needs its gradients, so they are
// always saved.
void ManualOptimization::save(StateDict& state) const {
  updater_.save_window(state, parameters_of(module_));
}

void ManualOptimization::load(std::span<const StateDict> windows) {
  updater_.load_window(windows, parameters_of(module_));
}

}  // namespace levin::detail
