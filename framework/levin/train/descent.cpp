#include <cmath>

#include <ATen/ops/scalar_tensor.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <levin/core/tensors.h>
#include <levin/operators.h>
#include <levin/optim/gradients.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/plugin/context_data.h>
#include <levin/support/modules.h>
#include <levin/train/descent.h>

namespace levin::detail {

Descent::Descent(RunState& run)
    : run_(run),
      scaler_(run.context.data().host->scaler),
      is_manual_(!run.model.automatic_optimization()) {
  configure_optimizers();
  check_settings();

  const int64_t bucket_bytes = read_bucket_bytes(run_.config()["trainer"]);
  if (!is_manual_) {
    sync_.emplace(run_.group(), run_.optimizer_list.front().parameters(),
                  bucket_bytes);
  } else if (run_.group().size() > 1) {
    lockstep_.emplace(run_.group(), run_.optimizer_list, bucket_bytes);
  }

  for (const Optimizer& optimizer : run_.optimizer_list) {
    OptimizerParts& parts = optimizer.parts();
    if (parts.scheduler) {
      parts.scheduler->plan(parts.scheduler->steps_per_epoch()
                                ? run_.planned_epochs
                                : run_.planned_steps);
    }
  }

  if (is_manual_) {
    for (size_t i = 0; i < run_.optimizer_list.size(); ++i) {
      run_.optimizer_list[i].parts().managed_step =
          std::bind_front(&Descent::manual_step, this, i);
    }
    run_.manual_backward = [this](const at::Tensor& loss, bool retain_graph) {
      if (!loss.defined() || loss.numel() != 1) {
        throw Error(
            fmt::format("manual_backward: the loss is {}, expected a scalar",
                        describe(loss)));
      }
      if (run_.settings.checks_finite && !std::isfinite(value_of(loss))) {
        throw Error(fmt::format("manual_backward: the loss at step {} is {}",
                                run_.progress.global_step, value_of(loss)));
      }
      backward(loss, 1, retain_graph);
    };
  }
}

Descent::~Descent() {
  // The module may keep its optimizers after the run.
  for (const auto& optimizer : run_.optimizer_list) {
    optimizer.parts().managed_step = nullptr;
  }
  run_.manual_backward = nullptr;
}

void Descent::configure_optimizers() {
  auto& optimizers = run_.optimizer_list;
  optimizers = run_.model.configure_optimizers();
  if (const Options spec = run_.config()["optimizer"];
      spec.has_value() && !run_.has_used_config_optimizer) {
    spec.fail(
        "would be ignored, since the module overrides configure_optimizers");
  }
  if (const Options spec = run_.config()["lr_scheduler"]; spec.has_value()) {
    if (optimizers.size() != 1 || optimizers.front().parts().scheduler) {
      spec.fail(
          "needs configure_optimizers to return one optimizer without a "
          "scheduler");
    }
    optimizers.front().set_lr_scheduler(spec);
  }

  for (auto& optimizer : optimizers) {
    optimizer.parts().exclude(run_.context.data().host->claimed);
    if (optimizer.parameters().is_empty()) {
      throw Error(
          "the optimizer has no parameters. Register the module's layers with "
          "register_module, and its tensors with register_parameter");
    }
    optimizer.zero_grad();
  }
}

void Descent::check_settings() const {
  const Options trainer = run_.config()["trainer"];
  const bool accumulates = run_.settings.accumulate_grad_batches > 1;
  if (is_manual_) {
    if (accumulates) {
      trainer["accumulate_grad_batches"].fail(
          "has no effect under manual optimization; do it in "
          "training_step");
    }
    return;
  }

  if (run_.optimizer_list.size() != 1) {
    throw Error(
        fmt::format("configure_optimizers returned {} optimizers, expected "
                    "one. For any other number, override "
                    "automatic_optimization() to return false",
                    run_.optimizer_list.size()));
  }
  const Optimizer& optimizer = run_.optimizer_list.front();
  if (optimizer.parts().algorithm->needs_closure() &&
      (accumulates || scaler_.scale() != 1)) {
    trainer[accumulates ? "accumulate_grad_batches" : "precision"].fail(
        fmt::format(
            "cannot be used with {}, which evaluates a batch many times",
            optimizer.name()));
  }
}

void Descent::begin_batch(int64_t samples) {
  batch_samples_ = static_cast<double>(samples);
  if (lockstep_) {
    lockstep_->begin_batch(batch_samples_);
  }
}

void Descent::backward(const at::Tensor& loss, double factor,
                       bool retain_graph) {
  const NoAutocastGuard no_autocast;
  run_.call(&Hooks::on_before_backward, loss);
  factor *= scaler_.scale();
  (factor == 1 ? loss : loss * factor).backward({}, retain_graph);
  if (sync_) {
    sync_->after_backward();
  } else if (lockstep_) {
    lockstep_->after_backward();
  }
  run_.call(&Hooks::on_after_backward);
}

void Descent::accumulate(const at::Tensor& total, double weight,
                         bool ends_window) {
  if (run_.progress.batches_in_window == 0) {
    Optimizer& optimizer = run_.optimizer_list.front();
    run_.call(&Hooks::on_before_zero_grad, optimizer);
    optimizer.zero_grad();
  }
  latest_total_ = total;
  if (!total.defined()) {
    return;
  }
  if (!total.requires_grad()) {
    throw Error(
        fmt::format("the loss at step {} does not depend on any parameter that "
                    "requires a gradient",
                    run_.progress.global_step));
  }

  // The window's weight is only known at its end. Guessing that every batch
  // weighs as much as the first makes the correction there 1 in the usual case.
  if (share_.factor == 0) {
    share_.factor =
        weight * static_cast<double>(run_.settings.accumulate_grad_batches);
  }
  share_.weight += weight;
  if (ends_window) {
    sync_->before_last_backward(share_.factor);
  }
  backward(total, weight / share_.factor, /*retain_graph=*/false);
}

bool Descent::prepare_gradients(size_t index, const GradientShare& share) {
  Optimizer& optimizer = run_.optimizer_list[index];
  if (sync_) {
    sync_->finish(share);
  } else if (lockstep_) {
    lockstep_->settle_gradients();
  }
  const bool is_finite = scaler_.unscale(optimizer.parameters());
  run_.call(&Hooks::on_before_optimizer_step, optimizer);

  if (const double limit = run_.settings.gradient_clip; limit > 0) {
    if (run_.settings.clips_by_norm) {
      clip_grad_norm(optimizer.parameters(), limit);
    } else {
      clip_grad_value(optimizer.parameters(), limit);
    }
  }
  return is_finite;
}

void Descent::step_optimizer(size_t index, const GradientShare& share,
                             const Closure& closure) {
  const NoAutocastGuard no_autocast;
  Algorithm& algorithm = *run_.optimizer_list[index].parts().algorithm;
  if (closure) {
    // Every rank must see the same loss, or their line searches part ways.
    algorithm.step([&] {
      const at::Tensor loss = closure();
      prepare_gradients(index, share);
      const auto sums = tensor_of_numbers(
          {loss.defined() ? value_of(loss) * share.weight : 0, share.weight});
      run_.group().all_reduce(sums);
      return (sums[0] / sums[1]).nan_to_num(0);
    });
  } else if (prepare_gradients(index, share)) {
    algorithm.step({});
  }
  ++run_.progress.global_step;
}

void Descent::step(const Closure& recompute) {
  Optimizer& optimizer = run_.optimizer_list.front();
  Closure closure;
  if (optimizer.parts().algorithm->needs_closure()) {
    closure = [&, is_first = true]() mutable {
      if (!std::exchange(is_first, false)) {
        optimizer.zero_grad();
        latest_total_ = recompute();
        if (latest_total_.defined()) {
          backward(latest_total_, 1, /*retain_graph=*/false);
        }
      }
      return latest_total_;
    };
  }

  step_optimizer(0, std::exchange(share_, {.factor = 0, .weight = 0}), closure);
  latest_total_.reset();
  scaler_.update();
}

void Descent::manual_step(size_t index, const Closure& closure) {
  const GradientShare share{.factor = batch_samples_, .weight = batch_samples_};
  if (!lockstep_) {
    step_optimizer(index, share, closure);
    return;
  }
  lockstep_->before_step({.optimizer = index, .has_closure = bool(closure)});
  step_optimizer(index, share, lockstep_->followed(closure));
}

void Descent::end_manual_batch() {
  while (const auto step = lockstep_ ? lockstep_->follow() : std::nullopt) {
    const Closure no_loss = [] { return at::Tensor(); };
    step_optimizer(step->optimizer, {.factor = 0, .weight = 0},
                   lockstep_->followed(step->has_closure ? no_loss : nullptr));
  }
  scaler_.update();
}

void Descent::step_schedulers(Interval interval, Kind kind) {
  if (is_manual_) {
    return;
  }
  auto& scheduler = run_.optimizer_list.front().parts().scheduler;
  const bool is_epoch = interval == Interval::kEpoch;
  const int64_t finished =
      is_epoch ? run_.progress.epoch + 1 : run_.progress.global_step;
  if (!scheduler || scheduler->steps_per_epoch() != is_epoch ||
      scheduler->monitor().empty() != (kind == Kind::kCurve) ||
      finished % scheduler->frequency() != 0) {
    return;
  }

  if (kind == Kind::kCurve) {
    scheduler->step(std::nullopt);
  } else if (const auto value = run_.fresh_metric(scheduler->monitor())) {
    scheduler->step(value);  // an old value would count as no improvement
  }
}

void Descent::save_window(StateDict& state) const {
  state.set_number("factor", share_.factor);
  state.set_number("weight", share_.weight);

  // Only the module knows whether its manual gradients are still needed.
  if (is_manual_ || run_.progress.batches_in_window > 0) {
    for (const auto& parameter : parameters_of(run_.module())) {
      if (parameter->grad().defined()) {
        state.set("gradients/" + parameter.key(), parameter->grad());
      }
    }
  }
}

void Descent::load_window(const std::vector<StateDict>& shares) {
  const c10::NoGradGuard no_grad;
  const auto parameters = without_repeats(parameters_of(run_.module()));
  share_ = {.factor = 0, .weight = 0};
  for (const auto& parameter : parameters) {
    parameter->mutable_grad().reset();
  }

  // On fewer ranks than before, a rank takes over several shares.
  for (const StateDict& saved : shares) {
    const double factor = saved.number("factor");
    share_.factor = share_.factor == 0 ? factor : share_.factor;
    share_.weight += saved.number("weight");

    for (const auto& parameter : parameters) {
      if (const auto name = "gradients/" + parameter.key();
          saved.contains(name)) {
        at::Tensor& gradient = parameter->mutable_grad();
        const auto share =
            saved.tensor(name).to(parameter->options(), false, /*copy=*/true);
        if (!gradient.defined()) {
          gradient = share;
        } else if (factor != 0) {
          gradient.add_(share, factor / share_.factor);
        }
      }
    }
  }
}

}  // namespace levin::detail
