#include <cmath>

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/optim/finite_check.h>

namespace levin::detail {
namespace {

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

void FiniteCheck::read(const Unread& unread) {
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
  throw Error(message);
}

at::Tensor FiniteCheck::flag() {
  if (unread_.empty()) {
    return {};
  }
  if (!flag_.defined()) {
    const auto options = unread_.front().scalar.options().dtype(at::kFloat);
    flag_ = at::zeros({}, options);
    one_ = at::ones({}, options);
  }

  // One call takes tensors of one type, and on CUDA none in bfloat16.
  for (const at::ScalarType type : {at::kFloat, at::kDouble}) {
    std::vector<at::Tensor> scalars;
    for (size_t i = flagged_; i < unread_.size(); ++i) {
      const at::Tensor& scalar = unread_[i].scalar;
      if ((scalar.scalar_type() == at::kDouble) == (type == at::kDouble)) {
        scalars.push_back(scalar.to(flag_.device(), type));
      }
    }
    if (!scalars.empty()) {
      at::_amp_foreach_non_finite_check_and_unscale_(scalars, flag_, one_);
    }
  }
  flagged_ = unread_.size();
  return flag_;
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
  std::ranges::for_each(unread_, read);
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
  unread_.clear();
  flagged_ = 0;
  flag_.reset();
  arrival_.reset();
}

}  // namespace levin::detail
