// Batch normalization whose statistics leave out the padding.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include <torch/nn/module.h>
#include <torch/nn/modules/common.h>
#include <torch/nn/modules/container/any.h>

#include <levin/core/api.h>

namespace levin {

struct BatchNormOptions {
  double eps = 1e-5;

  /// If unset, the running statistics are plain means over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;

  /// Whether a training batch with only one real row is normalized with the
  /// running statistics. If false, such a batch throws an Error on the CPU.
  bool allow_single_element = false;
};

/// While this guard exists, batch norms on this thread use its mask unless they
/// are passed one. Use it for a batch norm inside a Sequential or a GINConv.
class LEVIN_API BatchNormMask {
 public:
  explicit BatchNormMask(at::Tensor mask);
  BatchNormMask(const BatchNormMask&) = delete;
  BatchNormMask& operator=(const BatchNormMask&) = delete;
  ~BatchNormMask();

 private:
  at::Tensor outer_;
};

/// It has the parameters and buffers of torch.nn.BatchNorm1d.
class LEVIN_API MaskedBatchNorm1dImpl : public torch::nn::Module {
 public:
  explicit MaskedBatchNorm1dImpl(int64_t in_channels,
                                 const BatchNormOptions& options = {});

  /// `x` is [rows, channels], and `mask` is true for each real row. The other
  /// rows come out as 0, whatever they held.
  at::Tensor forward(const at::Tensor& x, const at::Tensor& mask = {});

 protected:
  FORWARD_HAS_DEFAULT_ARGS({1, torch::nn::AnyValue(at::Tensor())})

 private:
  void check(const at::Tensor& x, const at::Tensor& mask) const;
  bool uses_batch_statistics(int64_t rows) const;
  double next_momentum();
  at::Tensor over_all_rows(const at::Tensor& x);
  at::Tensor over_masked_rows(const at::Tensor& x, const at::Tensor& mask,
                              bool uses_batch);

  int64_t channels_;
  BatchNormOptions options_;
  at::Tensor weight_, bias_, running_mean_, running_var_, num_batches_tracked_;
};

/// Wraps a MaskedBatchNorm1d as the submodule "module", so that the parameter
/// names match those of PyTorch Geometric's BatchNorm.
class LEVIN_API BatchNormImpl : public torch::nn::Module {
 public:
  explicit BatchNormImpl(int64_t in_channels,
                         const BatchNormOptions& options = {});

  at::Tensor forward(const at::Tensor& x, const at::Tensor& mask = {});

 protected:
  FORWARD_HAS_DEFAULT_ARGS({1, torch::nn::AnyValue(at::Tensor())})

 private:
  std::shared_ptr<MaskedBatchNorm1dImpl> module_;
};

namespace detail {

/// A module holder like TORCH_MODULE's, which also accepts options in braces.
template <typename Impl>
class NormHolder : public torch::nn::ModuleHolder<Impl> {
 public:
  using torch::nn::ModuleHolder<Impl>::ModuleHolder;

  NormHolder(int64_t in_channels, const BatchNormOptions& options)
      : torch::nn::ModuleHolder<Impl>(
            std::make_shared<Impl>(in_channels, options)) {}
};

}  // namespace detail

using MaskedBatchNorm1d = detail::NormHolder<MaskedBatchNorm1dImpl>;
using BatchNorm = detail::NormHolder<BatchNormImpl>;

}  // namespace levin
