// The processes that "devices" asks for. Each runs this program again.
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

/// This process's rank, if ChildProcesses has started it.
std::optional<RankInfo> rank_from_parent();

/// Ranks 1 and up. The kernel kills them when this process ends, however it
/// ends.
class ChildProcesses {
 public:
  explicit ChildProcesses(int world_size);
  ChildProcesses(const ChildProcesses&) = delete;
  ChildProcesses& operator=(const ChildProcesses&) = delete;

  /// Kills those that still run.
  ~ChildProcesses();

  /// The parent process is rank 0.
  const RankInfo& rank_info() const { return rank_info_; }

  /// Throws if a child has ended.
  void check_running();

  /// Returns when all have ended, or when the time is up.
  void wait(std::chrono::milliseconds time_limit);

 private:
  struct Child {
    int rank;
    pid_t id = 0;
    std::string ending{};  // empty while it runs
  };

  void start_and_reap(Child& child, const sigset_t& signal_mask);

  int store_file_;
  RankInfo rank_info_;

  std::mutex mutex_;
  std::condition_variable has_changed_;
  std::vector<Child> children_;
  std::vector<std::thread> waiters_;
};

}  // namespace levin::detail
