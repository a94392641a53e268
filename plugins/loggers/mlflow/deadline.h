#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>

namespace mlflow {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

/// When the uploading thread must be done. There is none until the run ends.
class Deadline {
 public:
  void set(Seconds from_now) {
    const std::scoped_lock lock(mutex_);
    set_at_ = Clock::now();
    allowed_ = from_now;
    was_set_.notify_all();
  }

  /// Whether it is set, and so much of the time until then has gone by.
  bool has_used(double share) const {
    const std::scoped_lock lock(mutex_);
    return set_at_ && Clock::now() - *set_at_ >= share * allowed_;
  }
  bool is_set() const { return has_used(0); }
  bool has_passed() const { return has_used(1); }

  /// Returns early once the deadline is set.
  void wait_until_set(Seconds longest) const {
    std::unique_lock lock(mutex_);
    was_set_.wait_for(lock, longest, [&] { return set_at_.has_value(); });
  }

  /// Returns early only if the deadline passes.
  void sleep(Seconds duration) const {
    const auto end = Clock::now() + duration;
    wait_until_set(duration);

    std::unique_lock lock(mutex_);
    if (set_at_) {
      was_set_.wait_until(lock, std::min(end, *set_at_ + allowed_),
                          [] { return false; });
    }
  }

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable was_set_;
  std::optional<Clock::time_point> set_at_;
  Seconds allowed_{};
};

}  // namespace mlflow
