#include <bit>

#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/distributed/shared_batch.h>
#include <levin/distributed/sync_batch_norm.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/support/modules.h>
#include <levin/train/step/automatic_optimization.h>

namespace levin::detail {
namespace {

/// Whether the optimizer evaluates the loss itself, as L-BFGS does. It checks
/// that the config suits that.
bool needs_closure(const OptimizationParts& parts) {
  const auto found =
      std::ranges::find_if(parts.optimizers, [](const Optimizer& optimizer) {
        return optimizer.parts().algorithm->needs_closure();
      });
  if (found == parts.optimizers.end()) {
    return false;
  }

  const auto refuse = [&](const Options& place) {
    place.fail(fmt::format(
        "cannot be used with {}, which evaluates a batch many times",
        found->name()));
  };
  const TrainerConfig& trainer = parts.config.trainer;
  if (trainer.accumulate_grad_batches > 1) {
    refuse(trainer.keys["accumulate_grad_batches"]);
  }
  if (parts.scaler->is_enabled()) {
    refuse(trainer.keys["precision"]);
  }
  if (parts.optimizers.size() > 1) {
    refuse(parts.config.json["optimizers"]);
  }
  return true;
}

SyncOptions scattering(const OptimizationParts& parts) {
  SyncOptions options = parts.sync_options();
  if (!parts.config.trainer.shard_optimizer) {
    return options;
  }
  // Under automatic optimization, each parameter has one optimizer.
  options.piece_of = [optimizers = parts.optimizers](const at::Tensor& whole) {
    for (const Optimizer& optimizer : optimizers) {
      if (Piece piece = optimizer.parts().algorithm->piece_of(whole);
          piece.stand_in.defined()) {
        return piece;
      }
    }
    return Piece();
  };
  return options;
}

}  // namespace

AutomaticOptimization::AutomaticOptimization(const OptimizationParts& parts)
    : parameters_(parameters_in(parts.optimizers)),
      target_(parts.optimizers, parameters_),
      needs_closure_(needs_closure(parts)),
      module_(parts.module),
      progress_(parts.progress),
      updater_(std::make_shared<GradientSync>(parts.group, parameters_,
                                              scattering(parts)),
               parts.updater_options()),
      known_parameters_(parameters_of(module_)) {
  const bool is_cut =
      parts.group.size() > 1 || updater_.options().window_size > 1;
  if (parts.supervised_losses > 0 && is_cut) {
    supervised_.emplace(parts.supervised_losses, parameters_, updater_,
                        parts.device);
  }
}

void AutomaticOptimization::end_batch(const BatchLoss& loss,
                                      WindowPosition position) {
  if (position.is_first) {
    updater_.begin_window(target_);
  } else {
    depending_on("the weight of a window's first batch",
                 [this] { return updater_.window_factor(); });
  }
  at::Tensor total = loss.report.total();
  if (total.defined() && !total.requires_grad()) {
    throw Error(fmt::format(
        "the loss at step {} does not depend on any parameter that requires "
        "a gradient",
        progress_.global_step));
  }
  if (supervised_) {
    total = supervised_->add(loss.report, loss.weight, position);
  }
  if (const at::Tensor root = total.defined() ? total : loss_for_other_ranks();
      root.defined()) {
    const GradientWeight later_correction(
        1, supervised_ ? supervised_->correction() : at::Tensor());
    updater_.accumulate(root, loss.weight, position.is_last);
  }

  if (!position.is_last) {
    return;
  }
  if (needs_closure_) {
    refuse_to_compile(kUsesClosure);
    step(closure_for(loss, total));
  } else {
    on_host({"the update", Timing::kInPlace}, [this] { step({}); });
  }
}

void AutomaticOptimization::flush_window() {
  if (supervised_) {
    supervised_->flush();
  }
  step({});
}

void AutomaticOptimization::resize(const at::Tensor& parameter,
                                   const at::Tensor& from) {
  if (supervised_) {
    supervised_->resize(parameter, from);
  }
  updater_.follow_resize();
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
  updater_.step(target_, closure);
  updater_.options().scaler->update();
}

// The first evaluation has been done already, as part of the batch.
Closure AutomaticOptimization::closure_for(const BatchLoss& loss,
                                           const at::Tensor& first_total) {
  return [this, &loss, first_total, is_first = true]() mutable {
    if (std::exchange(is_first, false)) {
      return first_total;
    }

    target_.optimizers.front().zero_grad();
    const Report report = loss.recompute();
    at::Tensor total = supervised_ && report.total().defined()
                           ? supervised_->total_of(report)
                           : report.total();
    if (const at::Tensor root =
            total.defined() ? total : loss_for_other_ranks();
        root.defined()) {
      updater_.backward(root, loss.weight);
    }
    return total;
  };
}

void AutomaticOptimization::save(StateDict& state) const {
  const bool is_window_open = progress_.batches_in_window > 0;
  updater_.save_window(
      state, is_window_open ? parameters_of(module_) : NamedTensors());
  if (supervised_ && is_window_open) {
    supervised_->save(state);
  }
}

void AutomaticOptimization::load(std::span<const StateDict> windows) {
  if (supervised_) {
    updater_.load_window(supervised_->load(windows), parameters_of(module_));
  } else {
    updater_.load_window(windows, parameters_of(module_));
  }
}

}  // namespace levin::detail
