#include <cmath>

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/optim/finite_check.h>
#include <levin/optim/finite_gradients.h>
#include <levin/optim/gradient_norm.h>
#include <levin/support/gradient_values.h>

namespace levin::detail {
namespace {

constexpr std::string_view kBadGradient =
    "a gradient at step {step} is not finite. The parameters have not been "
    "changed by it";

std::string filled_in(std::string_view complaint, int64_t step, double value) {
  return fmt::format(fmt::runtime(complaint), fmt::arg("step", step),
                     fmt::arg("value", value));
}

}  // namespace

void FiniteCheck::check_at_once() {
  mode_ = mode_ == Mode::kOff ? mode_ : Mode::kAtOnce;
}

void FiniteCheck::check(const at::Tensor& scalar, std::string_view complaint,
                        const std::string& plugin) {
  if (mode_ == Mode::kOff) {
    return;
  }
  const bool is_at_once = mode_ == Mode::kAtOnce || scalar.is_cpu();
  if (is_at_once && !is_recording()) {
    // The callers that this passes through say which plugin it was.
    if (const double value = value_of(scalar); !std::isfinite(value)) {
      throw Error(filled_in(complaint, step_, value));
    }
    return;
  }

  const auto take = [=, this](const at::Tensor& tensor) {
    Unread value{.scalar = tensor.variable_data(),
                 .complaint = complaint,
                 .plugin = plugin,
                 .step = step_};
    if (is_at_once) {
      read(value);
    } else {
      unread_.push_back(std::move(value));
    }
  };

  // On a GPU, checking at once must come before the gradients are added up.
  const bool cuts = is_at_once && !scalar.is_cpu();
  on_host(
      {"the check for finite values", cuts ? Timing::kInPlace : Timing::kAfter},
      take, scalar);
}

void FiniteCheck::check_gradients(const NamedTensors& parameters,
                                  const at::Tensor& norm) {
  if (mode_ == Mode::kOff || parameters.is_empty()) {
    return;
  }
  const bool is_on_cpu = parameters.front()->is_cpu();
  if (!is_on_cpu && mode_ == Mode::kWithoutWaiting) {
    norm.defined() ? check(norm, kBadGradient, "") : flag_gradients(parameters);
    return;
  }

  const at::Tensor summary =
      norm.defined() || is_on_cpu ? norm : GradientNorm(parameters).value();
  if (summary.defined() && std::isfinite(value_of(summary))) {
    return;
  }
  if (const auto name = find_bad_gradient(parameters)) {
    throw Error(fmt::format(
        "the gradient of \"{}\" at step {} is not finite. The parameters have "
        "not been changed by it",
        *name, step_));
  }
}

void FiniteCheck::check_gradients_if(const at::Tensor& flag,
                                     const NamedTensors& parameters) {
  if (mode_ == Mode::kWithoutWaiting && !flag.is_cpu()) {
    check(flag.atanh(), kBadGradient, "");
  } else if (mode_ != Mode::kOff && value_of(flag) != 0) {
    check_gradients(parameters, {});
  }
}

void FiniteCheck::flag_gradients(const NamedTensors& parameters) {
  const c10::NoGradGuard no_grad;
  const at::Device device = parameters.front()->device();
  auto groups = gradient_groups(parameters);
  if (groups.size() != 1 || groups[0].front().device() != device ||
      groups[0].front().scalar_type() != at::kFloat) {
    check(GradientNorm(parameters).value(), kBadGradient, "");
    return;
  }

  // They share a kernel with the losses. The atanh of the flag then stands for
  // them, since it is infinite if the flag is up.
  update_flag(device, std::move(groups[0]));
  check(flag_.atanh(), kBadGradient, "");
  flagged_ = unread_.size();
}

void FiniteCheck::read(const Unread& unread) const {
  const double value = value_of(unread.scalar);
  if (std::isfinite(value)) {
    return;
  }
  std::string message = filled_in(unread.complaint, unread.step, value);
  if (std::string_view plugin = unread.plugin; !plugin.empty()) {
    plugin.remove_suffix(1);  // a slash
    message =
        fmt::format("\"{}\" at step {}: {}", plugin, unread.step, message);
  }
  if (unread.complaint == kBadGradient) {
    if (const auto name = find_bad_gradient(suspects_)) {
      message +=
          fmt::format(". The latest gradient of \"{}\" is such a one", *name);
    }
  }
  throw Error(message);
}

at::Tensor FiniteCheck::flag() {
  if (unread_.empty()) {
    return {};
  }
  update_flag(unread_.front().scalar.device());
  return flag_;
}

void FiniteCheck::update_flag(at::Device device, std::vector<at::Tensor> more) {
  if (!flag_.defined()) {
    flag_ = at::zeros({}, at::device(device).dtype(at::kFloat));
    one_ = at::ones({}, flag_.options());
  }

  // One call takes tensors of one type, and on CUDA none in bfloat16.
  std::vector<at::Tensor> wide;
  for (; flagged_ < unread_.size(); ++flagged_) {
    const at::Tensor& scalar = unread_[flagged_].scalar;
    const bool is_wide = scalar.scalar_type() == at::kDouble;
    (is_wide ? wide : more)
        .push_back(
            scalar.to(flag_.device(), is_wide ? at::kDouble : at::kFloat));
  }
  for (const auto* tensors : {&more, &wide}) {
    if (!tensors->empty()) {
      at::_amp_foreach_non_finite_check_and_unscale_(*tensors, flag_, one_);
    }
  }
}

void FiniteCheck::start_reading() {
  const at::Tensor on_device = flag();
  if (!on_device.defined()) {
    return;
  }
  if (!flag_on_host_.defined()) {
    flag_on_host_ = at::zeros({}, at::dtype(at::kFloat).pinned_memory(true));
  }
  flag_on_host_.copy_(on_device, /*non_blocking=*/true);
  arrival_.emplace(on_device.device().type());
  arrival_->record(at::accelerator::getCurrentStream(on_device.get_device()));
}

void FiniteCheck::settle(bool is_window_open) {
  if (!arrival_) {
    start_reading();
  }
  const std::optional<c10::Event> arrival = std::exchange(arrival_, {});
  if (!arrival) {
    return;
  }
  if (!arrival->query()) {
    arrival->synchronize();
  }

  if (value_of(flag_on_host_) == 0) {
    unread_.clear();
    flagged_ = 0;
    return;
  }
  const auto go_on = c10::make_scope_exit([&] {
    if (!is_window_open) {
      forget();
    }
  });
  for (const Unread& value : unread_) {
    read(value);
  }
  throw Error(fmt::format(
      "a loss was not finite at one of the steps from {} to {}, and was then "
      "changed in place. No update has been made since",
      unread_.front().step, unread_.back().step));
}

bool FiniteCheck::is_full() const {
  constexpr size_t kMostUnread = 4096;
  return unread_.size() >= kMostUnread;
}

void FiniteCheck::forget() {
  keep_only(0);
}

void FiniteCheck::keep_only(size_t count) {
  unread_.resize(std::min(count, unread_.size()));
  flagged_ = 0;
  flag_.reset();
  arrival_.reset();
}

}  // namespace levin::detail
