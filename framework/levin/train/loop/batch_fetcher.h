#pragma once

#include <optional>
#include <string_view>

#include <levin/config/trainer_values.h>
#include <levin/core/group.h>
#include <levin/data/loader.h>
#include <levin/support/random_streams.h>

namespace levin::detail {

/// How many batches a loop takes from a loader. It is the same on all ranks.
struct PassLength {
  /// The most that it takes.
  std::optional<int64_t> limit;

  /// Whether it takes exactly that many. If not, the data may end sooner.
  bool is_exact = false;
};

/// `role` names the loader in messages, as in "training".
PassLength measure_pass(const Loader& loader, const BatchCount& limit,
                        const Group& group, std::string_view role);

/// What all passes of one run have in common.
struct FetchOptions {
  const Group& group;
  const RandomStreams& random;
  bool allows_shuffle;
};

/// Takes this rank's slices in one pass over a loader, which ends on all ranks
/// at once. A rank whose stream has run out gets empty batches until the
/// streams of the others have run out too.
class BatchFetcher {
 public:
  /// It fills in the seed and the rank of `pass`.
  BatchFetcher(const Loader& loader, const PassLength& length,
               const FetchOptions& options, Pass pass, std::string_view role);

  std::optional<Batch> next();

  /// Whether the latest batch is known to be the last.
  bool is_at_end() const {
    return length_.limit && position_ >= *length_.limit;
  }

 private:
  const Group& group_;
  PassLength length_;
  std::string_view role_;
  int64_t position_;
  NextBatch next_;
};

}  // namespace levin::detail
