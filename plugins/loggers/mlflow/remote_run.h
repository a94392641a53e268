// A run on the server, through MLflow's REST API.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "client.h"
#include "outbox.h"
#include "text.h"

namespace mlflow {

constexpr size_t kMostPointsInBatch = 1000;

struct RunInfo {
  /// The server chooses a run's id, and may be down when a checkpoint is saved.
  /// So the logger chooses this key, and finds its run by a tag that holds it.
  std::string key{};

  std::string experiment{};
  std::string name{};
  Pairs tags{};
  Pairs params{};
  int64_t start_time = 0;

  /// An evaluation only adds to a run that exists, and leaves its params and
  /// its status as they are.
  bool is_fit = false;
};

/// Each method waits for the server, and may throw GaveUp. What the server
/// refuses is reported to the Trouble.
class RemoteRun {
 public:
  RemoteRun(Client& client, Trouble& trouble, RunInfo info)
      : client_(client), trouble_(trouble), info_(std::move(info)) {}

  /// Finds the run, or creates it. Returns whether that has succeeded.
  bool open();

  /// These return whether the server has taken it.
  bool log_points(std::span<const Point> points);
  bool log_artifact(const Artifact& artifact);

  /// `status` is "FINISHED", "FAILED" or "KILLED".
  void end(std::string_view status, int64_t time);

 private:
  /// What the server had under one name when the run was opened.
  struct History {
    int64_t last_step = 0;
    bool is_fetched = false;
    std::set<std::pair<int64_t, std::string>> values{};
  };

  Response get(const std::string& path);
  Response post(const std::string& path, const Json& body,
                Retry retry = Retry::kAlways);
  bool check(const Response& response);

  std::optional<std::string> find_experiment();
  std::optional<Json> find_run(const std::string& experiment);
  void take_up(const Json& run);
  bool log_batch(const std::string& kind, const Json& entries);
  void log_pairs(const std::string& kind, const Pairs& pairs);
  bool has_already(const Point& point);
  void fetch_history(const Point& first, History& history);

  Client& client_;
  Trouble& trouble_;
  RunInfo info_;

  std::string id_;
  std::string artifact_uri_;
  bool sets_status_ = false;
  std::map<std::string, History> histories_;
};

}  // namespace mlflow
