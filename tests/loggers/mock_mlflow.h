// The part of MLflow's REST API that the logger uses, with MLflow's limits.
// tests/peers/mlflow holds the logger to the real server.
#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <vector>

#include <nlohmann/json.hpp>

#include "loggers/http_server.h"

namespace testing {

using Json = nlohmann::json;

struct MockRun {
  std::string experiment{};
  std::string name{};
  std::string status = "RUNNING";
  std::map<std::string, std::string> params{};
  std::map<std::string, std::string> tags{};
  std::map<std::string, std::vector<Json>> metrics{};
  std::map<std::string, std::string> artifacts{};

  std::vector<int64_t> steps(const std::string& key) const {
    std::vector<int64_t> steps;
    for (const Json& metric : metrics.at(key)) {
      steps.push_back(metric.at("step"));
    }
    return steps;
  }
};

class MockMlflow {
 public:
  /// May answer a request in the mock's place, or delay it.
  using Fault = std::function<std::optional<HttpReply>(const HttpRequest&)>;

  std::string address() const { return http_.address(); }
  std::string uri() const { return "http://" + address(); }

  /// Until one of these is called, the server is dead.
  void hang() { http_.listen(); }
  void start(const Fault& fault = nullptr) {
    http_.serve([this, fault](const HttpRequest& request) {
      {
        const std::scoped_lock lock(mutex_);
        requests_.push_back(request);
      }
      const auto reply = fault ? fault(request) : std::nullopt;
      return reply ? *reply : carry_out(request);
    });
  }

  HttpReply carry_out(const HttpRequest& request) {
    const std::scoped_lock lock(mutex_);
    try {
      return request.method == "PUT" ? upload(request) : call(request);
    } catch (const std::exception& error) {
      return refusal(400, "INVALID_PARAMETER_VALUE", error.what());
    }
  }

  static HttpReply refusal(int status, const std::string& code,
                           const std::string& message) {
    return {.status = status,
            .body = Json{{"error_code", code}, {"message", message}}.dump()};
  }

  std::vector<MockRun> runs() const {
    const std::scoped_lock lock(mutex_);
    return runs_;
  }

  std::vector<HttpRequest> requests(const std::string& ending = "") const {
    const std::scoped_lock lock(mutex_);
    std::vector<HttpRequest> found = requests_;
    std::erase_if(found,
                  [&](const auto& one) { return !one.path.ends_with(ending); });
    return found;
  }

  /// Set it before start().
  std::string artifact_root = "mlflow-artifacts:/";

 private:
  static void expect(bool condition, const std::string& rule) {
    if (!condition) {
      throw std::runtime_error(rule);
    }
  }

  static HttpReply ok(const Json& json) { return {.body = json.dump()}; }

  static std::string checked_key(const Json& entry) {
    const std::string key = entry.at("key");
    const auto is_allowed = [](unsigned char c) {
      return c > 127 || std::isalnum(c) != 0 ||
             std::string_view("/_.- :").find(c) != std::string_view::npos;
    };
    expect(key.size() <= 250 && std::ranges::all_of(key, is_allowed), key);
    for (const char* part : {"//", "/./", "/../"}) {
      expect(("/" + key + "/").find(part) == std::string::npos, key);
    }
    return key;
  }

  static Json as_entries(const std::map<std::string, std::string>& pairs) {
    Json entries = Json::array();
    for (const auto& [key, value] : pairs) {
      entries.push_back({{"key", key}, {"value", value}});
    }
    return entries;
  }

  static void log_batch(MockRun& run, const Json& batch) {
    const Json metrics = batch.value("metrics", Json::array());
    const Json params = batch.value("params", Json::array());
    const Json tags = batch.value("tags", Json::array());
    expect(params.size() <= 100 && tags.size() <= 100 &&
               metrics.size() + params.size() + tags.size() <= 1000,
           "the batch is too large");
    for (const Json& metric : metrics) {
      expect(metric.at("timestamp") > 0, "there is no time");
      run.metrics[checked_key(metric)].push_back(metric);
    }
    for (const Json& param : params) {
      const std::string value = param.at("value");
      const auto kept = run.params.emplace(checked_key(param), value).first;
      expect(value.size() <= 6000 && kept->second == value, kept->first);
    }
    for (const Json& tag : tags) {
      const std::string value = tag.at("value");
      expect(value.size() <= 8000, "the tag is too long");
      run.tags[checked_key(tag)] = value;
    }
  }

  /// A run's id is its index, and an experiment's id is its name.
  Json describe(size_t index) const {
    const MockRun& run = runs_.at(index);
    Json latest = Json::array();
    for (const auto& metric : run.metrics) {
      latest.push_back(metric.second.back());
    }
    const std::string id = std::to_string(index);
    return {{"info",
             {{"run_id", id},
              {"status", run.status},
              {"artifact_uri", artifact_root + id}}},
            {"data",
             {{"metrics", latest},
              {"params", as_entries(run.params)},
              {"tags", as_entries(run.tags)}}}};
  }

  Json search(const Json& body) const {
    for (size_t index = 0; index < runs_.size(); ++index) {
      const MockRun& run = runs_[index];
      if (body.at("experiment_ids").at(0) == run.experiment &&
          body.at("filter") ==
              "tags.`levin.run_key` = '" + run.tags.at("levin.run_key") + "'") {
        return {{"runs", Json::array({describe(index)})}};
      }
    }
    return Json::object();
  }

  /// In pages of two.
  Json history(std::map<std::string, std::string> query) const {
    const auto& all =
        runs_.at(std::stoul(query["run_id"])).metrics.at(query["metric_key"]);
    const size_t first = std::stoul("0" + query["page_token"]);
    const size_t end = std::min(first + 2, all.size());
    return {{"metrics", std::vector(all.begin() + first, all.begin() + end)},
            {"next_page_token", end < all.size() ? std::to_string(end) : ""}};
  }

  HttpReply call(const HttpRequest& request) {
    expect(request.body.size() <= 1'000'000, "the request is too large");
    const auto is = [&](const std::string& name) {
      return request.path == "/api/2.0/mlflow/" + name;
    };
    if (is("experiments/get-by-name")) {
      const std::string name = request.query.at("experiment_name");
      return std::ranges::count(experiments_, name) > 0
                 ? ok({{"experiment", {{"experiment_id", name}}}})
                 : refusal(404, "RESOURCE_DOES_NOT_EXIST", name);
    }
    if (is("metrics/get-history")) {
      return ok(history(request.query));
    }

    const Json body = Json::parse(request.body);
    if (is("experiments/create")) {
      experiments_.push_back(body.at("name"));
      return ok({{"experiment_id", experiments_.back()}});
    }
    if (is("runs/search")) {
      return ok(search(body));
    }
    if (is("runs/create")) {
      runs_.push_back({.experiment = body.at("experiment_id"),
                       .name = body.value("run_name", "")});
      log_batch(runs_.back(), body);
      return ok({{"run", describe(runs_.size() - 1)}});
    }

    MockRun& run = runs_.at(std::stoul(body.at("run_id").get<std::string>()));
    if (is("runs/update")) {
      run.status = body.at("status");
    } else {
      expect(is("runs/log-batch"), request.path);
      log_batch(run, body);
    }
    return {};
  }

  HttpReply upload(const HttpRequest& request) {
    const std::string prefix = "/api/2.0/mlflow-artifacts/artifacts/";
    expect(request.path.starts_with(prefix), request.path);
    const std::string path = request.path.substr(prefix.size());
    runs_.at(std::stoul(path)).artifacts[path.substr(path.find('/') + 1)] =
        request.body;
    return {};
  }

  mutable std::mutex mutex_;
  std::vector<HttpRequest> requests_;
  std::vector<std::string> experiments_;
  std::vector<MockRun> runs_;
  HttpServer http_;  // the last, so that its thread ends first
};

}  // namespace testing
