#include <utility>

#include <c10/core/GradMode.h>

#include <levin/core/tensors.h>
#include <levin/operators.h>
#include <levin/optim/gradients.h>
#include <levin/optim/updater.h>
#include <levin/runtime/precision.h>

namespace levin::detail {
namespace {

std::vector<at::Tensor> trainable_among(const NamedTensors& parameters) {
  std::vector<at::Tensor> trainable = parameters.values();
  std::erase_if(trainable,
                [](const auto& tensor) { return !tensor.requires_grad(); });
  return trainable;
}

}  // namespace

Updater::Updater(std::shared_ptr<GradientReducer> reducer,
                 UpdaterOptions options)
    : reducer_(std::move(reducer)), options_(std::move(options)) {}

void Updater::begin_window(Optimizer& optimizer) {
  notify(&UpdateListener::before_zero_grad, optimizer);
  optimizer.zero_grad();
  window_ = {};
}

void Updater::accumulate(const at::Tensor& loss, double weight,
                         bool ends_window) {
  // The window's total weight is only known at its end. Assuming that every
  // batch weighs as much as the first usually leaves nothing to correct there.
  if (window_.factor == 0) {
    window_.factor = weight * static_cast<double>(options_.window_size);
  }
  window_.weight += weight;

  if (ends_window) {
    reducer_->before_last_backward(window_.factor);
  }
  scaled_backward(loss, window_.factor == 0 ? 1 : weight / window_.factor,
                  /*retain_graph=*/false);
}

void Updater::backward(const at::Tensor& loss, bool retain_graph) {
  scaled_backward(loss, 1, retain_graph);
}

void Updater::scaled_backward(const at::Tensor& loss, double factor,
                              bool retain_graph) {
  const NoAutocastGuard no_autocast;
  notify(&UpdateListener::before_backward, loss);

  factor *= options_.scaler->scale();
  const at::Tensor scaled = factor == 1 ? loss : loss * factor;
  if (options_.only_parameters == nullptr) {
    scaled.backward({}, retain_graph);
  } else if (const auto inputs = trainable_among(*options_.only_parameters);
             !inputs.empty()) {
    scaled.backward({}, retain_graph, /*create_graph=*/false, inputs);
  }

  reducer_->after_backward();
  notify(&UpdateListener::after_backward);
}

void Updater::step(Optimizer& optimizer, const Closure& closure) {
  step(optimizer, std::exchange(window_, {}), closure);
}

void Updater::step(Optimizer& optimizer, const GradientShare& share,
                   const Closure& closure) {
  const NoAutocastGuard no_autocast;
  if (closure) {
    optimizer.step([&] {
      const at::Tensor loss = closure();
      prepare_gradients(optimizer, share);
      return mean_over_ranks(loss, share.weight);
    });
  } else if (prepare_gradients(optimizer, share)) {
    optimizer.step();
  }
  notify(&UpdateListener::after_optimizer_step);
}

bool Updater::prepare_gradients(Optimizer& optimizer,
                                const GradientShare& share) {
  reducer_->finish(share);
  const bool is_finite = options_.scaler->unscale(optimizer.parameters());
  notify(&UpdateListener::before_optimizer_step, optimizer);

  if (options_.clip_limit > 0 && options_.clips_by_norm) {
    clip_grad_norm(optimizer.parameters(), options_.clip_limit);
  } else if (options_.clip_limit > 0) {
    clip_grad_value(optimizer.parameters(), options_.clip_limit);
  }
  return is_finite;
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
