#include <levin/data/batch_sampler.h>
#include <levin/graph/graph_loader.h>
#include <levin/graph/store.h>

namespace levin {

GraphLoader::GraphLoader(GraphDataset dataset,
                         const GraphLoaderOptions& options)
    : dataset_(std::move(dataset)),
      options_{.batch_size = options.batch_size,
               .shuffle = options.shuffle,
               .drop_last = options.drop_last},
      fields_{.follow_batch = options.follow_batch,
              .exclude_keys = options.exclude_keys},
      batch_count_(detail::count_batches(dataset_.size(), options_)) {
  fields_.check(dataset_.store());
}

NextBatch GraphLoader::open(const Pass& pass) const {
  return [this, sampler = detail::BatchSampler(dataset_.size(), options_, pass),
          next = pass.first_batch]() mutable -> std::optional<Batch> {
    if (next >= sampler.batch_count()) {
      return std::nullopt;
    }
    const auto graphs = detail::ids_of(sampler.indices(next++));
    return detail::batch_of(dataset_.store().select(graphs), nullptr, fields_);
  };
}

std::optional<int64_t> GraphLoader::size() const {
  return batch_count_;
}

std::optional<int64_t> GraphLoader::batch_size() const {
  return options_.batch_size;
}

}  // namespace levin
