#include <ATen/ops/_unique2.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randperm.h>
#include <ATen/ops/searchsorted.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/samplers.h>

namespace levin {
namespace {

void check_one_per_sample(const at::Tensor& values, std::string_view caller) {
  if (values.dim() != 1 || values.numel() == 0) {
    throw Error(fmt::format("{}: expected one number for each sample, found {}",
                            caller, detail::describe(values)));
  }
}

/// Unlike multinomial(), this takes more than 2^24 weights.
at::Tensor draw_with_replacement(const at::Tensor& weights, int64_t count,
                                 at::Generator& generator) {
  const at::Tensor ends = weights.cumsum(0);
  return at::searchsorted(ends.div(ends[-1]),
                          at::rand({count}, generator, at::kDouble),
                          /*out_int32=*/false, /*right=*/true);
}

}  // namespace

Sampler weighted_sampler(const at::Tensor& weights,
                         const WeightedSamplerOptions& options) {
  check_one_per_sample(weights, "weighted_sampler");
  const at::Tensor own = weights.detach().to(at::kCPU, at::kDouble).clone();

  const at::Tensor bad =
      own.isfinite().logical_and(own.ge(0)).logical_not().nonzero();
  if (bad.numel() > 0) {
    const auto sample = bad[0].item<int64_t>();
    throw Error(fmt::format(
        "weighted_sampler: sample {} has the weight {}, expected a finite "
        "number of at least 0",
        sample, own[sample].item<double>()));
  }

  const int64_t count = options.num_samples.value_or(own.numel());
  const auto positive = own.count_nonzero().item<int64_t>();
  if (count < 1 || positive < (options.replacement ? 1 : count)) {
    throw Error(fmt::format(
        "weighted_sampler: cannot draw {} samples {} replacement from {} that "
        "have a weight above 0",
        count, options.replacement ? "with" : "without", positive));
  }

  return {.samples = own.numel(),
          .draws = count,
          .order = [own, count, replacement = options.replacement](
                       int64_t /*batch_size*/, at::Generator& generator) {
            return replacement ? draw_with_replacement(own, count, generator)
                               : own.multinomial(count, false, generator);
          }};
}

at::Tensor balanced_weights(const at::Tensor& labels) {
  check_one_per_sample(labels, "balanced_weights");
  const auto [classes, class_of_sample, counts] =
      at::_unique2(labels.cpu(), /*sorted=*/true, /*return_inverse=*/true,
                   /*return_counts=*/true);
  return counts.to(at::kDouble).reciprocal().index_select(0, class_of_sample);
}

Sampler bucket_sampler(const at::Tensor& lengths, int64_t bucket_batches) {
  check_one_per_sample(lengths, "bucket_sampler");
  if (bucket_batches < 1) {
    throw Error(fmt::format(
        "bucket_sampler: expected at least 1 batch in a bucket, found {}",
        bucket_batches));
  }

  const auto order = [own = lengths.cpu().clone(), bucket_batches](
                         int64_t batch_size, at::Generator& generator) {
    const at::Tensor shuffled = at::randperm(own.numel(), generator, at::kLong);

    // The short batch is left unsorted, so drop_last favours no length.
    const int64_t batches = own.numel() / batch_size;
    const at::Tensor full = shuffled.slice(0, 0, batches * batch_size);
    const int64_t bucket_size =
        std::clamp<int64_t>(batches, 1, bucket_batches) * batch_size;
    for (const at::Tensor& bucket : full.split(bucket_size)) {
      const at::Tensor by_length = own.index_select(0, bucket).argsort(
          /*stable=*/true, /*dim=*/0, /*descending=*/false);
      bucket.copy_(bucket.index_select(0, by_length));
    }

    const at::Tensor mixed =
        full.view({batches, batch_size})
            .index_select(0, at::randperm(batches, generator, at::kLong));
    return at::cat({mixed.flatten(), shuffled.slice(0, full.numel())});
  };
  return {.samples = lengths.numel(), .draws = lengths.numel(), .order = order};
}

}  // namespace levin
