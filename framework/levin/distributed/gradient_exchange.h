#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include <levin/distributed/bucket.h>
#include <levin/distributed/gradient_sync.h>

namespace levin::detail {

/// GradientSync on several ranks.
///
/// Every rank sends the same buckets in the same order, whatever its own
/// backward pass reached. The last one also carries each rank's weight and
/// says which gradients exist, so a small model needs a single collective. If
/// that shows a bucket to be missing or out of date, it is sent afterwards.
class GradientExchange {
 public:
  GradientExchange(Group group, const NamedTensors& parameters,
                   int64_t bucket_bytes);

  void listen(double factor);
  void stop_listening();
  double finish(const GradientShare& share);

 private:
  struct Lane {
    Bucket bucket;

    /// Whether all ranks will send it unasked: it was needed the last time.
    bool is_expected;

    /// The gradients that the running backward pass has yet to finish.
    int64_t awaited = 0;
    std::vector<std::shared_ptr<void>> hooks{};
  };

  /// What the notes of all ranks come to.
  struct Summary {
    double weight = 0;
    std::vector<bool> is_stale;              // by lane
    std::vector<std::vector<bool>> present;  // by lane and slot
  };

  void on_gradient(Lane& lane);
  void send_next(double factor);
  at::Tensor write_notes(double weight) const;
  Summary read_notes(const at::Tensor& notes) const;

  Group group_;
  std::vector<Lane> lanes_;  // the last one carries the notes
  int64_t note_count_ = 0;

  std::mutex mutex_;  // autograd has a thread for each device
  bool is_listening_ = false;
  double factor_ = 0;
  size_t next_ = 0;
};

}  // namespace levin::detail
