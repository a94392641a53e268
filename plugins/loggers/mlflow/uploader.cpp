#include "uploader.h"

namespace mlflow {

void Uploader::start(const Server& server, const RunInfo& info) {
  thread_ = std::thread([this, server, info] { work(server, info); });
}

void Uploader::finish(std::string_view status) {
  status_ = status;
  end_time_ = timestamp();
  deadline_.set(limits_.shutdown_timeout);
  thread_.join();
}

void Uploader::work(const Server& server, const RunInfo& info) {
  try {
    Client client(server, limits_.request_timeout, deadline_, trouble_);
    RemoteRun run(client, trouble_, info);
    open(run);
    send_until_finished(run);
  } catch (const GaveUp&) {
    trouble_.report(
        "the server did not take everything within the "
        "shutdown_timeout of " +
        decimal(limits_.shutdown_timeout.count()) + " s");
  } catch (const std::exception& error) {
    trouble_.report(error.what());
  }
}

// A refusal may come from a proxy whose server is starting, so it is not final.
// But it is no reason to hold up the end of the program.
void Uploader::open(RemoteRun& run) {
  BackOff back_off(deadline_, trouble_);
  while (!run.open()) {
    if (deadline_.is_set() && !trouble_.problem().empty()) {
      throw GaveUp();
    }
    back_off.after("the server does not create the run");
  }
}

void Uploader::send_until_finished(RemoteRun& run) {
  constexpr Seconds kInterval{1};
  for (bool has_ended = false;;) {
    outbox_.settle_points(
        run.log_points(outbox_.take_points(kMostPointsInBatch)));
    if (const auto artifact = outbox_.take_artifact()) {
      outbox_.settle_artifact(run.log_artifact(*artifact));
    }

    // Nothing is added once the deadline is set, so that is asked first.
    const bool is_ending = deadline_.is_set();
    const Amount left = outbox_.waiting();
    const bool is_done = is_ending && left.points == 0 && left.artifacts == 0;

    // The status comes last, unless a backlog might leave no time for it.
    if (!has_ended && (is_done || deadline_.has_used(0.5))) {
      run.end(status_, end_time_);
      has_ended = true;
    }
    if (is_done) {
      return;
    }
    if (left.points < kMostPointsInBatch && left.artifacts == 0) {
      deadline_.wait_until_set(kInterval);
    }
  }
}

int64_t timestamp() {
  return std::chrono::system_clock::now().time_since_epoch() /
         std::chrono::milliseconds(1);
}

}  // namespace mlflow
