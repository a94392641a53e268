#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/randperm.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/sampler.h>
#include <levin/runtime/upload.h>
#include <levin/support/random.h>

namespace levin::detail {

Slice slice_for_rank(int64_t count, const Pass& pass) {
  const int64_t share = count / pass.world_size;
  const int64_t left_over = count % pass.world_size;
  return {
      .start = (pass.rank * share) + std::min<int64_t>(pass.rank, left_over),
      .length = share + (pass.rank < left_over ? 1 : 0)};
}

int64_t count_batches(int64_t samples, const LoaderOptions& options) {
  if (options.batch_size < 1) {
    throw Error(fmt::format("batch_size: expected at least 1, found {}",
                            options.batch_size));
  }
  const bool has_short_batch =
      !options.drop_last && samples % options.batch_size != 0;
  return (samples / options.batch_size) + (has_short_batch ? 1 : 0);
}

Sampler::Sampler(int64_t samples, const LoaderOptions& options,
                 const Pass& pass)
    : batch_count_(count_batches(samples, options)),
      batch_size_(options.batch_size),
      pass_(pass) {
  if (options.shuffle && pass.allow_shuffle) {
    // Shuffling has its own generator, so that it never changes the random
    // numbers that dropout draws.
    const auto seed = derive_seed(pass.seed, "shuffle", {pass.epoch});
    order_ = at::randperm(samples, make_generator(seed), at::kLong);
  } else {
    order_ = at::arange(samples, at::kLong);
  }
}

void Sampler::move_to(at::Device device) {
  order_ = upload(order_, device);
}

at::Tensor Sampler::indices(int64_t batch) const {
  const int64_t first = batch * batch_size_;
  const Slice own =
      slice_for_rank(std::min(batch_size_, order_.size(0) - first), pass_);
  return order_.slice(0, first + own.start, first + own.start + own.length);
}

}  // namespace levin::detail
