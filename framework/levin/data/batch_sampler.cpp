#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/randperm.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/batch_sampler.h>
#include <levin/runtime/upload.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

at::Tensor checked_order(const at::Tensor& order, const Sampler& sampler) {
  const bool is_valid = order.scalar_type() == at::kLong && order.dim() == 1 &&
                        order.numel() == sampler.draws &&
                        order.ge(0).all().item<bool>() &&
                        order.lt(sampler.samples).all().item<bool>();
  if (!is_valid) {
    throw Error(fmt::format(
        "sampler: gave {}, expected int64[{}] with numbers from 0 to {}",
        describe(order), sampler.draws, sampler.samples - 1));
  }
  return order.cpu().contiguous();
}

}  // namespace

Slice share_of(int64_t count, int64_t part, int64_t parts) {
  const int64_t share = count / parts;
  const int64_t left_over = count % parts;
  return {.start = (part * share) + std::min(part, left_over),
          .length = share + (part < left_over ? 1 : 0)};
}

Slice slice_for_rank(int64_t count, const Pass& pass) {
  return share_of(count, pass.rank, pass.world_size);
}

Slice slice_of_batch(int64_t samples, int64_t batch_size, int64_t batch,
                     const Pass& pass) {
  const int64_t first = batch * batch_size;
  const Slice own = slice_for_rank(std::min(batch_size, samples - first), pass);
  return {.start = first + own.start, .length = own.length};
}

std::string order_of(int64_t samples, const LoaderOptions& options) {
  if (options.sampler) {
    return fmt::format("{} samples that a sampler draws from", samples);
  }
  return fmt::format("{} samples {}", samples,
                     options.shuffle ? "shuffled" : "in order");
}

int64_t count_batches(int64_t samples, const LoaderOptions& options) {
  if (options.batch_size < 1) {
    throw Error(fmt::format("batch_size: expected at least 1, found {}",
                            options.batch_size));
  }
  if (const auto& sampler = options.sampler) {
    if (sampler->samples != samples || !sampler->order) {
      throw Error(
          fmt::format("sampler: is for {} samples, but the data set has {}",
                      sampler->order ? sampler->samples : 0, samples));
    }
    samples = sampler->draws;
  }

  const bool has_short_batch =
      !options.drop_last && samples % options.batch_size != 0;
  return (samples / options.batch_size) + (has_short_batch ? 1 : 0);
}

BatchSampler::BatchSampler(int64_t samples, const LoaderOptions& options,
                           const Pass& pass)
    : batch_count_(count_batches(samples, options)),
      batch_size_(options.batch_size),
      pass_(pass) {
  const std::optional<Sampler>& sampler = options.sampler;
  if (!pass.allow_shuffle && sampler && sampler->draws != samples) {
    throw Error(fmt::format(
        "sampler: draws {} of {} samples, but predict and overfit_batches need "
        "each sample once. Use a loader without a sampler",
        sampler->draws, samples));
  }
  if (!pass.allow_shuffle || !(options.shuffle || sampler)) {
    order_ = at::arange(samples, at::kLong);
    return;
  }

  // Shuffling has its own generator, so that it never changes the random
  // numbers that dropout draws.
  auto generator =
      make_generator(derive_seed(pass.seed, "shuffle", {pass.epoch}));
  order_ = sampler
               ? checked_order(sampler->order(batch_size_, generator), *sampler)
               : at::randperm(samples, generator, at::kLong);
}

void BatchSampler::move_to(at::Device device) {
  order_ = upload(order_, device);
}

at::Tensor BatchSampler::indices(int64_t batch) const {
  const Slice own = slice_of_batch(order_.size(0), batch_size_, batch, pass_);
  return order_.slice(0, own.start, own.start + own.length);
}

}  // namespace levin::detail
