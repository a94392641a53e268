#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin {

namespace detail {
class StreamPosition;
}

/// Identifies one pass over the data. A loader's batches must depend only on
/// these fields, so that a run can resume in the middle of an epoch.
struct Pass {
  uint64_t seed = 0;
  int64_t epoch = 0;

  /// How many batches to leave out at the start.
  int64_t first_batch = 0;

  /// False if the samples must stay in their original order, as in predict.
  bool allow_shuffle = true;

  /// Each rank takes its slice of every batch, which may be empty.
  int rank = 0;
  int world_size = 1;

  /// For the framework's own use. Hand it on to any loader that yours wraps.
  detail::StreamPosition* position = nullptr;
};

/// Gives one batch per call, and nothing once the pass is over.
using NextBatch = std::function<std::optional<Batch>()>;

/// A source of batches:
///
///   for (auto next = loader.open({.epoch = 3}); auto batch = next();) ...
class LEVIN_API Loader {
 public:
  virtual ~Loader();

  /// Starts a pass. Several may be open at once; none outlives the loader.
  virtual NextBatch open(const Pass& pass) const = 0;

  /// The number of batches in a pass, if it is known.
  virtual std::optional<int64_t> size() const { return std::nullopt; }

  /// The number of samples in a full batch, over all ranks, if it is fixed.
  virtual std::optional<int64_t> batch_size() const { return std::nullopt; }

  /// What decides the order of the samples, besides the Pass. A resume in the
  /// middle of an epoch warns if that has changed.
  virtual std::string describe_order() const { return "unknown"; }
};

/// Chooses the samples of each epoch and their order, in place of a shuffle.
/// See weighted_sampler() and bucket_sampler().
struct Sampler {
  /// The size of the data set that it is for, and how many an epoch takes.
  int64_t samples = 0;
  int64_t draws = 0;

  /// Returns `draws` sample numbers as int64. All ranks get the same generator,
  /// which depends on the seed and the epoch.
  std::function<at::Tensor(int64_t batch_size, at::Generator& generator)>
      order{};
};

struct LoaderOptions {
  /// The size of the whole batch, however many ranks share it.
  int64_t batch_size = 1;

  /// Whether to reshuffle in each epoch. The order depends on the seed and the
  /// epoch's number.
  bool shuffle = false;

  /// Whether to leave out a last batch that is short.
  bool drop_last = false;

  std::optional<Sampler> sampler{};
};

}  // namespace levin
