#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <levin/distributed/bucket.h>
#include <levin/distributed/gradient_sync.h>

namespace levin::detail {

/// Implements GradientSync for a group of more than one rank.
///
/// Every rank all-reduces the same buckets in the same order, whichever
/// gradients its own backward pass produced. The last bucket also carries
/// metadata: each rank's weight, which gradients exist, and which buckets
/// changed after they were sent. So a small model needs a single collective. If
/// the metadata shows that a needed bucket was skipped or is stale, that bucket
/// is sent afterwards. The buckets of a sharded optimizer are reduce-scattered,
/// and are only gathered again if a rank wants to look at them.
class GradientExchange {
 public:
  GradientExchange(Group group, const NamedTensors& parameters,
                   const SyncOptions& options);

  void listen(double factor);
  void stop_listening();
  void finish(const GradientShare& share);

  const ScatteredGradients* scattered() const {
    return is_scattered_ ? &scattered_ : nullptr;
  }

 private:
  struct BucketState {
    Bucket bucket;

    /// Whether all ranks send the bucket without waiting for the metadata. They
    /// do if any rank had a gradient in it in the previous step. In the first
    /// step they do unless it is frozen.
    bool is_expected;

    /// How many of the bucket's gradients the running backward pass has yet to
    /// finish.
    int64_t pending_gradients = 0;
    std::vector<std::shared_ptr<void>> hooks{};
  };

  /// The metadata, decoded after it has been summed over the ranks.
  struct Summary {
    double weight = 0;
    bool is_watched = false;
    std::vector<bool> is_stale;              // by bucket
    std::vector<std::vector<bool>> present;  // by bucket and slot
  };

  void on_gradient(BucketState& state);
  void send_next(double factor);
  at::Tensor write_metadata(const GradientShare& share) const;
  Summary read_metadata(const at::Tensor& metadata) const;

  Group group_;
  std::vector<BucketState> states_;  // the last one carries the metadata
  int64_t metadata_size_ = 0;

  ScatteredGradients scattered_;
  bool is_scattered_ = false;

  std::mutex mutex_;  // autograd has a thread for each device
  bool is_listening_ = false;
  double factor_ = 0;
  size_t next_ = 0;
};

}  // namespace levin::detail
