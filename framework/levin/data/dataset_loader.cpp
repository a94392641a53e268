#include <memory>

#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/batch_sampler.h>
#include <levin/data/dataset_loader.h>
#include <levin/data/prefetcher.h>
#include <levin/support/random.h>

namespace levin {
namespace {

Batch stacked(const std::vector<Batch>& samples, const at::Tensor& indices) {
  const auto index_of = [&](size_t sample) {
    return indices[static_cast<int64_t>(sample)].item<int64_t>();
  };

  Batch batch;
  for (const auto& [name, first] : samples.front().fields()) {
    std::vector<at::Tensor> rows;
    for (const Batch& sample : samples) {
      const auto row = sample.contains(name) ? sample[name] : at::Tensor();
      if (!row.defined() || row.sizes() != first.sizes()) {
        throw Error(fmt::format(
            "DatasetLoader: the field \"{}\" of sample {} is {}, expected {} "
            "as in sample {}. Give the samples one shape, as by a resize, or "
            "pass a collate function",
            name, index_of(rows.size()),
            row.defined() ? detail::describe(row) : "missing",
            detail::describe(first), index_of(0)));
      }
      rows.push_back(row);
    }
    batch.set(name, at::stack(rows));
  }
  return batch;
}

}  // namespace

DatasetLoader::DatasetLoader(Dataset dataset, DatasetLoaderOptions options)
    : dataset_(std::move(dataset)),
      options_(std::move(options)),
      batch_count_(detail::count_batches(dataset_.size, batching())) {
  if (!dataset_.get || dataset_.size < 0) {
    throw Error(
        "DatasetLoader: expected a data set with a size and a get function");
  }
  if (options_.num_workers < 0 || options_.prefetch_factor < 1) {
    throw Error(fmt::format(
        "DatasetLoader: expected num_workers of at least 0 and prefetch_factor "
        "of at least 1, found {} and {}",
        options_.num_workers, options_.prefetch_factor));
  }
}

LoaderOptions DatasetLoader::batching() const {
  return {.batch_size = options_.batch_size,
          .shuffle = options_.shuffle,
          .drop_last = options_.drop_last,
          .sampler = options_.sampler};
}

Batch DatasetLoader::make_batch(const at::Tensor& indices,
                                const Pass& pass) const {
  std::vector<Batch> samples;
  for (int64_t i = 0; i < indices.numel(); ++i) {
    const int64_t index = indices.const_data_ptr<int64_t>()[i];
    auto generator = detail::make_generator(
        detail::derive_seed(pass.seed, "sample", {pass.epoch, index}));
    samples.push_back(dataset_.get(index, generator));
  }

  if (samples.empty()) {
    return {};  // the batch has fewer samples than there are ranks
  }
  Batch batch =
      options_.collate ? options_.collate(samples) : stacked(samples, indices);
  batch.set_size(std::ssize(samples));
  return batch;
}

NextBatch DatasetLoader::open(const Pass& pass) const {
  const detail::BatchSampler sampler(dataset_.size, batching(), pass);
  const auto prefetcher = std::make_shared<detail::Prefetcher>(
      [this, sampler, pass](int64_t batch) {
        return make_batch(sampler.indices(batch), pass);
      },
      detail::Prefetcher::Plan{.first = pass.first_batch,
                               .end = batch_count_,
                               .workers = options_.num_workers,
                               .max_pending = int64_t{options_.num_workers} *
                                              options_.prefetch_factor});
  return [prefetcher] { return prefetcher->next(); };
}

std::string DatasetLoader::describe_order() const {
  return detail::order_of(dataset_.size, batching());
}

std::optional<int64_t> DatasetLoader::size() const {
  return batch_count_;
}

std::optional<int64_t> DatasetLoader::batch_size() const {
  return options_.batch_size;
}

}  // namespace levin
