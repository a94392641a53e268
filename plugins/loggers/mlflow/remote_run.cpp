#include "remote_run.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <utility>

#include <nlohmann/json.hpp>

namespace mlflow {
namespace {

constexpr const char* kApi = "/api/2.0/mlflow/";
constexpr const char* kKeyTag = "levin.run_key";

// The parser's own message would quote the answer, which may hold anything.
constexpr const char* kStrangeAnswer = "the answer is not one of MLflow's";

/// MLflow leaves a list out if it is empty.
Json list_at(const Json& json, const char* pointer) {
  return json.value(Json::json_pointer(pointer), Json::array());
}

Json pair_entry(const std::string& key, const std::string& value) {
  return {{"key", key}, {"value", value}};
}

/// JSON has no numbers for these, so protobuf takes them as strings.
Json json_number(double value) {
  if (std::isfinite(value)) {
    return value;
  }
  if (std::isnan(value)) {
    return "NaN";
  }
  return value > 0 ? "Infinity" : "-Infinity";
}

double number_at(const Json& metric, const char* key) {
  const Json json = metric.value(key, Json(0));
  if (!json.is_string()) {
    return json;
  }
  const std::string text = json;
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

int64_t step_of(const Json& metric) {
  return static_cast<int64_t>(number_at(metric, "step"));
}

/// A database keeps an infinity as the largest number, and drops the sign of a
/// zero or a NaN.
std::string as_stored(double value) {
  constexpr double kLargest = std::numeric_limits<double>::max();
  return decimal(value == 0 || std::isnan(value)
                     ? std::abs(value)
                     : std::clamp(value, -kLargest, kLargest));
}

}  // namespace

Response RemoteRun::get(const std::string& path) {
  return client_.send({.method = "GET", .path = kApi + path});
}

Response RemoteRun::post(const std::string& path, const Json& body,
                         Retry retry) {
  const std::string text = json_text(body);
  return client_.send({.method = "POST", .path = kApi + path, .body = text},
                      retry);
}

bool RemoteRun::check(const Response& response) {
  if (!is_success(response)) {
    trouble_.report(client_.describe(response));
  }
  return is_success(response);
}

bool RemoteRun::open() try {
  const auto experiment = find_experiment();
  const auto run = experiment ? find_run(*experiment) : std::nullopt;
  if (run) {
    take_up(*run);
  }
  return run.has_value();
} catch (const Json::exception&) {
  trouble_.report(kStrangeAnswer);
  return false;
}

std::optional<std::string> RemoteRun::find_experiment() {
  const auto path = "experiments/get-by-name?experiment_name=" +
                    url_escaped(info_.experiment);
  Response found = get(path);
  if (error_field(found, "error_code") == "RESOURCE_DOES_NOT_EXIST") {
    // Another job of a sweep may be faster to create it.
    const Response made =
        post("experiments/create", {{"name", info_.experiment}});
    if (error_field(made, "error_code") != "RESOURCE_ALREADY_EXISTS" &&
        !check(made)) {
      return std::nullopt;
    }
    found = get(path);
  }
  if (!check(found)) {
    return std::nullopt;
  }
  return Json::parse(found.body)
      .at("experiment")
      .at("experiment_id")
      .get<std::string>();
}

std::optional<Json> RemoteRun::find_run(const std::string& experiment) {
  const auto filter =
      "tags.`" + std::string(kKeyTag) + "` = '" + info_.key + "'";
  const Response found =
      post("runs/search", {{"experiment_ids", Json::array({experiment})},
                           {"filter", filter},
                           {"max_results", 1}});
  if (!check(found)) {
    return std::nullopt;
  }
  if (Json runs = list_at(Json::parse(found.body), "/runs"); !runs.empty()) {
    sets_status_ |= info_.is_fit;
    return std::make_optional(runs.at(0));
  }

  Json run = {{"experiment_id", experiment},
              {"start_time", info_.start_time},
              {"tags", Json::array({pair_entry(kKeyTag, info_.key)})}};
  if (!info_.name.empty()) {
    run["run_name"] = info_.name;
  }

  // If the answer is lost, the next search shows whether the run was created.
  sets_status_ = true;
  const Response made = post("runs/create", run, Retry::kIfNotDone);
  if (is_temporary(made) || !check(made)) {
    return std::nullopt;
  }
  return std::make_optional(Json::parse(made.body).at("run"));
}

void RemoteRun::take_up(const Json& run) {
  id_ = run.at("info").at("run_id");
  artifact_uri_ = run.at("info").value("artifact_uri", "");
  for (const Json& latest : list_at(run, "/data/metrics")) {
    histories_[latest.at("key")].last_step = step_of(latest);
  }
  if (!sets_status_) {
    return;
  }

  if (run.at("info").value("status", "") != "RUNNING") {
    check(post("runs/update", {{"run_id", id_}, {"status", "RUNNING"}}));
  }

  // MLflow never lets a param change, but a tag may.
  std::set<std::string> tag_names;
  for (const Json& tag : list_at(run, "/data/tags")) {
    tag_names.insert(tag.value("key", ""));
  }
  Pairs params = info_.params;
  Pairs tags = info_.tags;
  for (const Json& old : list_at(run, "/data/params")) {
    if (const auto now = params.extract(old.value("key", ""))) {
      const std::string tag = accepted_name("resumed." + now.key());
      if (now.mapped() != old.value("value", "") || tag_names.contains(tag)) {
        tags[tag] = now.mapped();
      }
    }
  }
  log_pairs("params", params);
  log_pairs("tags", tags);
}

bool RemoteRun::log_batch(const std::string& kind, const Json& entries) {
  return entries.empty() ||
         check(post("runs/log-batch", {{"run_id", id_}, {kind, entries}}));
}

void RemoteRun::log_pairs(const std::string& kind, const Pairs& pairs) {
  constexpr size_t kMostPairs = 100;
  constexpr size_t kMostBytes = 900'000;  // a request may have 1 MB

  Json entries = Json::array();
  size_t bytes = 0;
  for (const auto& [key, value] : pairs) {
    const Json entry = pair_entry(key, value);
    const size_t size = json_text(entry).size();
    if (entries.size() == kMostPairs || bytes + size > kMostBytes) {
      log_batch(kind, entries);
      entries.clear();
      bytes = 0;
    }
    entries.push_back(entry);
    bytes += size;
  }
  log_batch(kind, entries);
}

bool RemoteRun::log_points(std::span<const Point> points) {
  Json entries = Json::array();
  for (const Point& point : points) {
    if (!has_already(point)) {
      entries.push_back({{"key", point.name},
                         {"value", json_number(point.value)},
                         {"step", point.step},
                         {"timestamp", point.time}});
    }
  }
  return log_batch("metrics", entries);
}

// A resumed fit repeats the steps after its checkpoint. MLflow cannot delete a
// value, so the ones that it has are not sent again.
bool RemoteRun::has_already(const Point& point) {
  const auto found = histories_.find(point.name);
  if (found == histories_.end() || point.step > found->second.last_step) {
    return false;
  }
  History& history = found->second;
  if (!std::exchange(history.is_fetched, true)) {
    fetch_history(point, history);
  }
  return history.values.contains({point.step, as_stored(point.value)});
}

void RemoteRun::fetch_history(const Point& first, History& history) try {
  const std::string path =
      "metrics/get-history?max_results=25000&run_id=" + url_escaped(id_) +
      "&metric_key=" + url_escaped(first.name);
  std::string token;
  do {
    const Response response =
        get(token.empty() ? path : path + "&page_token=" + url_escaped(token));
    if (!check(response)) {
      return;
    }
    const Json page = Json::parse(response.body);
    for (const Json& metric : list_at(page, "/metrics")) {
      if (step_of(metric) >= first.step) {
        history.values.emplace(step_of(metric),
                               as_stored(number_at(metric, "value")));
      }
    }
    token = page.value("next_page_token", "");
  } while (!token.empty());
} catch (const Json::exception&) {
  trouble_.report(kStrangeAnswer);
}

bool RemoteRun::log_artifact(const Artifact& artifact) {
  constexpr std::string_view kScheme = "mlflow-artifacts:";
  std::string_view folder = artifact_uri_;
  if (!folder.starts_with(kScheme)) {
    trouble_.report(
        "texts and images cannot be sent, because the experiment's artifacts "
        "are not served by the tracking server");
    return false;
  }

  // The URI may name a host, but the credentials are for this server alone.
  folder.remove_prefix(kScheme.size());
  if (folder.starts_with("//")) {
    folder.remove_prefix(std::min(folder.find('/', 2), folder.size()));
  }
  const auto path = url_escaped(std::string(folder) + "/" + artifact.path);
  return check(
      client_.send({.method = "PUT",
                    .path = "/api/2.0/mlflow-artifacts/artifacts" + path,
                    .body = artifact.bytes},
                   Retry::kAFewTimes));
}

void RemoteRun::end(std::string_view status, int64_t time) {
  if (sets_status_) {
    check(post("runs/update",
               {{"run_id", id_}, {"status", status}, {"end_time", time}}));
  }
}

}  // namespace mlflow
