#pragma once

#include <optional>
#include <string_view>

#include <levin/data/loader.h>
#include <levin/train/run_state.h>

namespace levin::detail {

/// How many batches a loop will take from a loader, as all ranks agree.
struct PassLength {
  /// The most that it will take.
  std::optional<int64_t> limit;

  /// Whether it will take exactly that many. Else the data may end sooner.
  bool is_exact = false;
};

/// `role` is for the message about an empty loader: "training".
PassLength measure(const Loader& loader, const BatchCount& limit,
                   const Group& group, std::string_view role);

/// One pass over a loader that ends on all ranks at once. A rank whose stream
/// has run out gets empty batches until the others' have too.
class BatchFetcher {
 public:
  /// Fills in the pass's seed and rank.
  BatchFetcher(const RunState& run, const Loader& loader,
               const PassLength& length, Pass pass, std::string_view role);

  std::optional<Batch> next();

  /// Whether the batch just given is known to be the last.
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
