#include <bit>

#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/support/modules.h>
#include <levin/train/step/automatic_optimization.h>

namespace levin::detail {
namespace {

Optimizer& checked_optimizer(const OptimizationParts& parts) {
  if (parts.optimizers.size() != 1) {
    throw Error(
        fmt::format("configure_optimizers returned {} optimizers, expected "
                    "one. For any other number, override "
                    "automatic_optimization() to return false",
                    parts.optimizers.size()));
  }

  Optimizer& optimizer = parts.optimizers.front();
  const TrainerConfig& trainer = parts.config.trainer;
  const bool accumulates = trainer.accumulate_grad_batches > 1;
  if (optimizer.parts().algorithm->needs_closure() &&
      (accumulates || parts.scaler->is_enabled())) {
    trainer.keys[accumulates ? "accumulate_grad_batches" : "precision"].fail(
        fmt::format(
            "cannot be used with {}, which evaluates a batch many times",
            optimizer.name()));
  }
  return optimizer;
}

}  // namespace

AutomaticOptimization::AutomaticOptimization(const OptimizationParts& parts)
    : optimizer_(checked_optimizer(parts)),
      module_(parts.module),
      progress_(parts.progress),
      updater_(
          std::make_shared<GradientSync>(parts.group, optimizer_.parameters(),
                                         parts.config.trainer.bucket_bytes()),
          parts.updater_options()),
      known_parameters_(parameters_of(module_)) {}

void AutomaticOptimization::end_batch(const BatchLoss& loss,
                                      WindowPosition position) {
  if (position.is_first) {
    updater_.begin_window(optimizer_);
  } else {
    depending_on("the weight of a window's first batch",
                 [this] { return updater_.window_factor(); });
  }
  if (loss.total.defined()) {
    if (!loss.total.requires_grad()) {
      throw Error(fmt::format(
          "the loss at step {} does not depend on any parameter that requires "
          "a gradient",
          progress_.global_step));
    }
    updater_.accumulate(loss.total, loss.weight, position.is_last);
  }
  if (!position.is_last) {
    return;
  }
  if (optimizer_.parts().algorithm->needs_closure()) {
    refuse_to_compile(kUsesClosure);
    step(closure_for(loss));
  } else {
    on_host({"the update", Timing::kInPlace}, [this] { step({}); });
  }
}

void AutomaticOptimization::flush_window() {
  step({});
}

void AutomaticOptimization::warn_of_new_parameters() {
  for (const auto& parameter : parameters_of(module_)) {
    if (parameter->requires_grad() &&
        !known_parameters_.contains(parameter.key())) {
      known_parameters_.insert(parameter.key(), parameter.value());
      warn(fmt::format(
          "\"{}\" was registered after the optimizer was made, so it is not "
          "trained. Register layers in the module's constructor",
          parameter.key()));
    }
  }
}

void AutomaticOptimization::step(const Closure& closure) {
  // Listing the parameters takes a while, so it is done ever more rarely.
  if (std::has_single_bit(static_cast<uint64_t>(progress_.global_step) + 1)) {
    warn_of_new_parameters();
  }
  updater_.step(optimizer_, closure);
  updater_.options().scaler->update();
}

// The first evaluation has been done already, as part of the batch.
Closure AutomaticOptimization::closure_for(const BatchLoss& loss) {
  return [this, &loss, is_first = true]() mutable {
    if (std::exchange(is_first, false)) {
      return loss.total;
    }
    optimizer_.zero_grad();
    at::Tensor total = loss.recompute();
    if (total.defined()) {
      updater_.backward(total);
    }
    return total;
  };
}

void AutomaticOptimization::save(StateDict& state) const {
  const bool is_window_open = progress_.batches_in_window > 0;
  updater_.save_window(
      state, is_window_open ? parameters_of(module_) : NamedTensors());
}

void AutomaticOptimization::load(std::span<const StateDict> windows) {
  updater_.load_window(windows, parameters_of(module_));
}

}  // namespace levin::detail
