#pragma once

#include <string>
#include <thread>

#include "remote_run.h"

namespace mlflow {

struct Limits {
  size_t queue_size;
  Seconds request_timeout;
  Seconds shutdown_timeout;
};

/// Sends what is in its outbox to one run, on a thread of its own.
class Uploader {
 public:
  explicit Uploader(const Limits& limits)
      : limits_(limits), outbox_(limits.queue_size) {}
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;

  Outbox& outbox() { return outbox_; }
  Trouble& trouble() { return trouble_; }

  /// Once it has been started, it must be finished.
  void start(const Server& server, const RunInfo& info);
  bool is_started() const { return thread_.joinable(); }

  /// Sends the rest and the run's status, for shutdown_timeout at the most.
  void finish(std::string_view status);

 private:
  void work(const Server& server, const RunInfo& info);
  void open(RemoteRun& run);
  void send_until_finished(RemoteRun& run);

  Limits limits_;
  Outbox outbox_;
  Trouble trouble_;
  Deadline deadline_;

  // The thread reads these only once the deadline is set.
  std::string status_;
  int64_t end_time_ = 0;

  std::thread thread_;
};

/// In milliseconds since 1970.
int64_t timestamp();

}  // namespace mlflow
