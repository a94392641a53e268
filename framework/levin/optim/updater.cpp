#include <utility>

#include <c10/core/GradMode.h>

#include <levin/compile/host_calls.h>
#include <levin/core/tensors.h>
#include <levin/distributed/shared_batch.h>
#include <levin/distributed/sync_batch_norm.h>
#include <levin/operators.h>
#include <levin/optim/gradient_norm.h>
#include <levin/optim/gradients.h>
#include <levin/optim/optimizer_parts.h>
#include <levin/optim/updater.h>
#include <levin/runtime/precision.h>
#include <levin/runtime/tuning.h>

namespace levin::detail {
namespace {

void run_backward(const at::Tensor& loss, bool retain_graph,
                  const NamedTensors* only_parameters) {
  const FlushGuard flush;
  if (only_parameters == nullptr) {
    loss.backward({}, retain_graph);
    return;
  }
  std::vector<at::Tensor> inputs = only_parameters->values();
  std::erase_if(inputs,
                [](const auto& tensor) { return !tensor.requires_grad(); });
  if (!inputs.empty()) {
    loss.backward({}, retain_graph, /*create_graph=*/false, inputs);
  }
}

/// Either of two flags may be undefined.
at::Tensor either(const at::Tensor& one, const at::Tensor& other) {
  if (one.defined() && other.defined()) {
    return one.maximum(other);
  }
  return one.defined() ? one : other;
}

}  // namespace

Updater::Updater(std::shared_ptr<GradientReducer> reducer,
                 UpdaterOptions options)
    : reducer_(std::move(reducer)), options_(std::move(options)) {}

void Updater::begin_window(const UpdateTarget& target) {
  for (Optimizer& optimizer : target.optimizers) {
    notify(&UpdateListener::before_zero_grad, optimizer);
    optimizer.zero_grad();
  }
  on_host({"a new window", Timing::kAfter, this, /*is_awaited=*/true},
          [this] { window_ = {}; });
}

void Updater::accumulate(const at::Tensor& loss, double weight,
                         bool ends_window) {
  // The window's total weight is only known at its end. Assuming that every
  // batch weighs as much as the first usually leaves nothing to correct there.
  const auto add_to_window = [this](double added) {
    if (window_.factor == 0) {
      window_.factor = added * static_cast<double>(options_.window_size);
    }
    if (window_.factor == 0 && SharedBatch::current() != nullptr) {
      window_.factor = 1;  // its gradient is that of the other ranks' losses
    }
    window_.weight += added;
  };
  on_host(
      {"adding a batch of weight", Timing::kAfter, this, /*is_awaited=*/true},
      add_to_window, weight);

  const GradientWeight in_sum(window_.factor);
  scaled_backward(loss,
                  {.factor = window_.factor == 0 ? 1 : weight / window_.factor,
                   .ends_window = ends_window});
}

void Updater::backward(const at::Tensor& loss, double weight,
                       bool retain_graph) {
  const GradientWeight in_sum(weight > 0 ? weight : 1);
  scaled_backward(loss, {.retain_graph = retain_graph});
}

void Updater::scaled_backward(const at::Tensor& loss,
                              const BackwardOptions& options) {
  const NoAutocastGuard no_autocast;
  notify(&UpdateListener::before_backward, loss);

  // A replay has no autograd to say when a gradient is ready, so it sends all
  // of them afterwards.
  const bool sends_afterwards = options.ends_window && is_recording();
  if (options.ends_window && !sends_afterwards) {
    reducer_->before_last_backward(window_.factor);
  }

  const at::Tensor scaled = options_.scaler->scaled(
      options.factor == 1 ? loss : loss * options.factor);
  run_backward(scaled, options.retain_graph, options_.only_parameters);

  on_host({"the end of backward", Timing::kInPlace, this},
          [this, sends_afterwards] {
            end_shared_backward();
            if (sends_afterwards) {
              reducer_->before_last_backward(window_.factor);
            }
            reducer_->after_backward();
          });
  notify(&UpdateListener::after_backward);
}

void Updater::step(const UpdateTarget& target, const Closure& closure) {
  step(target, std::exchange(window_, {}), closure);
}

void Updater::step(const UpdateTarget& target, const GradientShare& share,
                   const Closure& closure) {
  if (closure) {
    step_with_closure(target.optimizers.front(), share, closure);
  } else {
    const NoAutocastGuard no_autocast;
    const at::Tensor overflow = prepare_gradients(target, share);
    const at::Tensor skip = either(overflow, options_.finite->flag());
    notify(&UpdateListener::before_update);

    const FlushGuard flush;
    for (const Optimizer& optimizer : target.optimizers) {
      Algorithm& algorithm = *optimizer.parts().algorithm;
      skip.defined() ? algorithm.step_unless(skip) : algorithm.step({});
    }
  }
  notify(&UpdateListener::after_optimizer_step);
}

void Updater::step_with_closure(Optimizer& optimizer,
                                const GradientShare& share,
                                const Closure& closure) {
  // The closure is a forward pass, so it keeps the caller's autocast.
  const auto of_caller = c10::impl::tls_local_dispatch_key_set();
  const auto evaluate = [&] {
    const c10::impl::ForceDispatchKeyGuard as_caller(of_caller);
    return closure();
  };

  const NoAutocastGuard no_autocast;
  optimizer.step([&] {
    const at::Tensor loss = evaluate();
    prepare_gradients(optimizer, share);
    options_.finite->settle(/*is_window_open=*/false);
    notify(&UpdateListener::before_update);
    return mean_over_ranks(loss, share.weight);
  });
}

at::Tensor Updater::prepare_gradients(const UpdateTarget& target,
                                      GradientShare share) {
  share.is_watched =
      options_.listener != nullptr && options_.listener->watches_gradients();
  reducer_->finish(share);
  const ScatteredGradients* scattered = reducer_->scattered();
  const NamedTensors& parameters =
      scattered != nullptr ? scattered->all : target.parameters;
  const Group holders = scattered != nullptr ? options_.group : Group();

  at::Tensor overflow = options_.scaler->unscale(parameters, holders);
  if (overflow.defined()) {
    options_.finite->check_gradients_if(options_.scaler->is_hopeless(overflow),
                                        parameters);
  }
  for (Optimizer& optimizer : target.optimizers) {
    notify(&UpdateListener::before_optimizer_step, optimizer);
  }

  const bool clips_norm = options_.clip_limit > 0 && options_.clips_by_norm;
  if (options_.clip_limit > 0 && !clips_norm) {
    clip_grad_value(parameters, options_.clip_limit);
  }

  // Under loss scaling an overflow is no error, and has been looked for.
  const bool checks = !overflow.defined() && options_.finite->is_on();
  std::optional<GradientNorm> norm;
  if (scattered != nullptr && (clips_norm || checks)) {
    norm.emplace(*scattered, holders);
  } else if (clips_norm) {
    norm.emplace(parameters);
  }

  // A bad norm would spread to every gradient, so the check comes before its
  // use.
  if (checks) {
    options_.finite->check_gradients(parameters,
                                     norm ? norm->value() : at::Tensor());
    if (scattered != nullptr &&
        !std::isfinite(value_of(norm.value().value()))) {
      holders.barrier();  // the rank that has the bad piece is about to throw
    }
  }
  if (clips_norm) {
    norm.value().clip(options_.clip_limit);
  }
  return overflow;
}

// Every rank must see the same loss, or their line searches would diverge.
at::Tensor Updater::mean_over_ranks(const at::Tensor& loss,
                                    double weight) const {
  const auto sums =
      tensor_of_numbers({loss.defined() ? value_of(loss) * weight : 0, weight});
  options_.group.all_reduce(sums);
  return (sums[0] / sums[1]).nan_to_num(0);
}

void Updater::save_window(StateDict& state,
                          const NamedTensors& parameters) const {
  state.set_number("factor", window_.factor);
  state.set_number("weight", window_.weight);
  for (const auto& parameter : parameters) {
    if (parameter->grad().defined()) {
      state.set("gradients/" + parameter.key(), parameter->grad());
    }
  }
}

void Updater::load_window(std::span<const StateDict> windows,
                          const NamedTensors& parameters) {
  const c10::NoGradGuard no_grad;
  const NamedTensors distinct = without_repeats(parameters);
  window_ = {};
  for (const auto& parameter : distinct) {
    parameter->mutable_grad().reset();
  }

  for (const StateDict& saved : windows) {
    const double factor = saved.number("factor");
    window_.factor = window_.factor == 0 ? factor : window_.factor;
    window_.weight += saved.number("weight");

    for (const auto& parameter : distinct) {
      const auto name = "gradients/" + parameter.key();
      if (!saved.contains(name)) {
        continue;
      }
      at::Tensor& gradient = parameter->mutable_grad();
      const auto share =
          saved.tensor(name).to(parameter->device(), parameter->scalar_type(),
                                /*non_blocking=*/false, /*copy=*/true);
      if (!gradient.defined()) {
        gradient = share;
      } else if (factor != 0) {
        // A sparse gradient cannot take a dense one in place.
        gradient = gradient.to_dense().add(share, factor / window_.factor);
      }
    }
  }
}

}  // namespace levin::detail
