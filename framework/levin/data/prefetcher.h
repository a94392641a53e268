#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <stop_token>
#include <thread>
#include <vector>

#include <levin/core/batch.h>

namespace levin::detail {

/// Makes batches in advance on worker threads, and returns them in order.
class Prefetcher {
 public:
  struct Plan {
    int64_t first;
    int64_t end;
    int workers;
    int64_t max_pending;
  };

  Prefetcher(std::function<Batch(int64_t)> make, const Plan& plan);

  std::optional<Batch> next();

 private:
  void submit_ahead();
  void work(const std::stop_token& stop);

  std::function<Batch(int64_t)> make_;
  Plan plan_;
  int64_t next_to_submit_;
  std::deque<std::future<Batch>> pending_;

  std::mutex mutex_;
  std::condition_variable_any has_job_;
  std::deque<std::packaged_task<Batch()>> jobs_;

  // Declared last, so that the workers are joined before the members that they
  // use are destroyed.
  std::vector<std::jthread> workers_;
};

}  // namespace levin::detail
