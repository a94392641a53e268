#pragma once

#include <cstdint>
#include <functional>

#include <levin/core/api.h>
#include <levin/data/loader.h>

namespace levin {

/// Samples that are made one at a time, say by decoding and augmenting files.
struct Dataset {
  int64_t size = 0;

  /// One sample's fields, without a batch dimension. Several threads may call
  /// it at once. Draw random numbers from `generator`, which depends on the
  /// seed, the epoch and the index, and on nothing else.
  std::function<Batch(int64_t index, at::Generator& generator)> get;
};

struct DatasetLoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;

  /// The number of threads that prefetch batches. With 0, the training thread
  /// makes each batch itself.
  int num_workers = 0;

  /// How many batches each worker may have waiting.
  int prefetch_factor = 2;

  /// Joins samples into a batch. The default stacks each field.
  std::function<Batch(const std::vector<Batch>& samples)> collate{};

  std::optional<Sampler> sampler{};
};

/// Loads batches from a Dataset. The batches do not depend on the number of
/// workers. An exception in a worker is rethrown when the caller asks for the
/// batch that failed.
class LEVIN_API DatasetLoader : public Loader {
 public:
  explicit DatasetLoader(Dataset dataset, DatasetLoaderOptions options = {});

  NextBatch open(const Pass& pass) const override;
  std::optional<int64_t> size() const override;
  std::optional<int64_t> batch_size() const override;
  std::string describe_order() const override;

 private:
  LoaderOptions batching() const;
  Batch make_batch(const at::Tensor& indices, const Pass& pass) const;

  Dataset dataset_;
  DatasetLoaderOptions options_;
  int64_t batch_count_;
};

}  // namespace levin
