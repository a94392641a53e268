// The processes that "devices" asks for: this program, started again.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <sys/types.h>

#include <levin/distributed/rendezvous.h>

namespace levin::detail {

/// The seat that Children gave this process, if it is one of them.
std::optional<Seat> seat_from_parent();

/// Ranks 1 and up. The kernel kills them when this process ends, however it
/// ends.
class Children {
 public:
  explicit Children(int world_size);
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;

  /// Kills those that still run.
  ~Children();

  /// This process's own seat, which is rank 0.
  const Seat& seat() const { return seat_; }

  /// Throws if one has ended.
  void check_running();

  /// Returns when all have ended, or when the time is up.
  void wait(std::chrono::milliseconds patience);

 private:
  struct Child {
    int rank;
    pid_t id = 0;
    std::string ending{};  // empty while it runs
  };

  void start_and_reap(Child& child, const sigset_t& signal_mask);

  int meeting_file_;
  Seat seat_;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::vector<Child> children_;
  std::vector<std::thread> keepers_;
};

}  // namespace levin::detail
