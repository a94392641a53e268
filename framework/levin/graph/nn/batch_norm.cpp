#include <algorithm>
#include <span>

#include <fmt/format.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/nn/batch_norm.h>
#include <levin/graph/nn/layer_parts.h>
#include <levin/runtime/batch_moments.h>

namespace levin {
namespace {

/// The rows of padding are 0.
detail::Moments moments_of(const at::Tensor& rows, const at::Tensor& mask,
                           const at::Tensor& is_padding) {
  const auto count = mask.sum().to(rows.scalar_type());
  const auto mean = rows.sum(0) / count.clamp_min(1);
  const detail::Moments own{
      .count = count,
      .mean = mean,
      .squares = (rows - mean).masked_fill(is_padding, 0).square().sum(0)};
  return detail::is_batch_shared() ? detail::over_whole_batch(own) : own;
}

}  // namespace

BatchNormMask::BatchNormMask(at::Tensor mask)
    : outer_(std::exchange(detail::batch_norm_mask(), std::move(mask))) {}

BatchNormMask::~BatchNormMask() {
  detail::batch_norm_mask() = std::move(outer_);
}

MaskedBatchNorm1dImpl::MaskedBatchNorm1dImpl(int64_t in_channels,
                                             const BatchNormOptions& options)
    : channels_(in_channels), options_(options) {
  const detail::LayerBuilder builder(*this, "BatchNorm");
  builder.check_size("in_channels", in_channels);
  if (options.allow_single_element && !options.track_running_stats) {
    builder.fail("allow_single_element needs track_running_stats");
  }

  if (options.affine) {
    weight_ = register_parameter("weight", torch::ones({in_channels}));
    bias_ = register_parameter("bias", torch::zeros({in_channels}));
  }
  if (options.track_running_stats) {
    running_mean_ =
        register_buffer("running_mean", torch::zeros({in_channels}));
    running_var_ = register_buffer("running_var", torch::ones({in_channels}));
    num_batches_tracked_ =
        register_buffer("num_batches_tracked", torch::zeros({}, at::kLong));
  }
}

at::Tensor MaskedBatchNorm1dImpl::forward(const at::Tensor& x,
                                          const at::Tensor& mask) {
  const at::Tensor& real = mask.defined() ? mask : detail::batch_norm_mask();
  check(x, real);
  const bool uses_batch = is_training() || !running_mean_.defined();
  if (uses_batch && detail::is_batch_shared()) {
    return over_masked_rows(
        x, real.defined() ? real : x.new_ones({x.size(0)}, at::kBool), true);
  }
  if (!real.defined()) {
    return over_all_rows(x);
  }
  if (!real.is_cpu() || detail::is_in_compiled_run()) {
    return over_masked_rows(x, real, uses_batch);
  }

  // On the CPU, reading the mask needs no device synchronization. If the real
  // rows all come first, LibTorch's own kernel can normalize them.
  const auto dense = real.contiguous();
  const std::span flags(dense.const_data_ptr<bool>(), dense.numel());
  const int64_t count = std::ranges::count(flags, true);
  if (count == x.size(0)) {
    return over_all_rows(x);
  }
  if (std::ranges::find(flags, false) - flags.begin() == count) {
    const auto out = over_all_rows(x.narrow(0, 0, count));
    return at::cat({out, out.new_zeros({x.size(0) - count, channels_})});
  }
  return over_masked_rows(x, real, uses_batch_statistics(count));
}

void MaskedBatchNorm1dImpl::check(const at::Tensor& x,
                                  const at::Tensor& mask) const {
  if (!x.defined() || x.dim() != 2 || x.size(1) != channels_) {
    throw Error(fmt::format(
        "levin::BatchNorm: x is {}, expected a matrix with {} columns",
        detail::describe(x), channels_));
  }
  if (mask.defined() && (mask.scalar_type() != at::kBool || mask.dim() != 1 ||
                         mask.size(0) != x.size(0))) {
    throw Error(fmt::format(
        "levin::BatchNorm: the mask is {}, expected a boolean for each of the "
        "{} rows",
        detail::describe(mask), x.size(0)));
  }
}

bool MaskedBatchNorm1dImpl::uses_batch_statistics(int64_t rows) const {
  if (running_mean_.defined() && (!is_training() || rows == 0)) {
    return false;
  }
  if (rows == 1 && !options_.allow_single_element) {
    throw Error(
        "levin::BatchNorm: the batch has 1 real row, expected at "
        "least 2 for a variance. Set allow_single_element to use the running "
        "statistics, or on several ranks trainer.sync_batchnorm");
  }
  return rows != 1;
}

double MaskedBatchNorm1dImpl::next_momentum() {
  num_batches_tracked_.add_(1);
  return options_.momentum ? *options_.momentum
                           : 1 / num_batches_tracked_.item<double>();
}

at::Tensor MaskedBatchNorm1dImpl::over_all_rows(const at::Tensor& x) {
  const bool uses_batch = uses_batch_statistics(x.size(0));
  const double momentum =
      uses_batch && running_mean_.defined() ? next_momentum() : 0;
  return at::batch_norm(x, weight_, bias_, running_mean_, running_var_,
                        uses_batch, momentum, options_.eps,
                        at::globalContext().userEnabledCuDNN());
}

/// No shape here depends on the mask's values, and the mask is never copied to
/// the host.
at::Tensor MaskedBatchNorm1dImpl::over_masked_rows(const at::Tensor& x,
                                                   const at::Tensor& mask,
                                                   bool uses_batch) {
  const auto is_padding = mask.logical_not().unsqueeze(1);
  const auto rows = x.to(at::promote_types(x.scalar_type(), at::kFloat))
                        .masked_fill(is_padding, 0);

  at::Tensor mean = running_mean_;
  at::Tensor variance = running_var_;
  if (uses_batch) {
    const auto [count, own_mean, squares] = moments_of(rows, mask, is_padding);
    if (count.is_cpu() && !options_.allow_single_element) {
      const auto check_count = [this](const at::Tensor& real) {
        uses_batch_statistics(real.item<int64_t>());
      };
      detail::on_host(
          {"counting batch norm's rows", detail::Timing::kAfter, this},
          check_count, count);
    }

    const auto unless_single = [&](const at::Tensor& own,
                                   const at::Tensor& running) {
      return options_.allow_single_element ? at::where(count > 1, own, running)
                                           : own;
    };
    mean = unless_single(own_mean, running_mean_);
    variance = unless_single(squares / count.clamp_min(1), running_var_);
    if (running_mean_.defined()) {
      const at::NoGradGuard no_grad;
      const auto counts = count > 1;
      num_batches_tracked_.add_(counts);
      const auto weight = counts.to(running_mean_.dtype());
      const auto share = options_.momentum
                             ? weight * *options_.momentum
                             : weight / num_batches_tracked_.clamp_min(1);
      running_mean_.add_((mean - running_mean_) * share);
      running_var_.add_(((squares / (count - 1).clamp_min(1)) - running_var_) *
                        share);
    }
  }

  const auto centred = (rows - mean).masked_fill(is_padding, 0);
  auto out = centred * (variance + options_.eps).rsqrt();
  if (options_.affine) {
    out = ((out * weight_) + bias_).masked_fill(is_padding, 0);
  }
  return out.to(x.scalar_type());
}

BatchNormImpl::BatchNormImpl(int64_t in_channels,
                             const BatchNormOptions& options)
    : module_(register_module("module", std::make_shared<MaskedBatchNorm1dImpl>(
                                            in_channels, options))) {}

at::Tensor BatchNormImpl::forward(const at::Tensor& x, const at::Tensor& mask) {
  return module_->forward(x, mask);
}

}  // namespace levin
