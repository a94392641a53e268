#include "client.h"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "text.h"

namespace mlflow {
namespace {

bool may_have_been_done(const Response& response) {
  return (response.status == 0 && response.was_sent) ||
         response.status == 502 || response.status == 504;
}

}  // namespace

void BackOff::after(const std::string& problem, Seconds retry_after) {
  constexpr Seconds kLongestPause{30};
  constexpr Seconds kLongestRetryAfter{300};
  constexpr Seconds kPatience{5};
  if (Clock::now() - start_ >= kPatience) {
    trouble_.report(problem);
  }

  // The end of the run cuts a long pause short, for some last attempts.
  const bool was_ending = deadline_.is_set();
  if (retry_after > Seconds::zero()) {
    deadline_.sleep(std::min(retry_after, kLongestRetryAfter));
  } else if (was_ending) {
    deadline_.sleep(pause_);
  } else {
    deadline_.wait_until_set(pause_);
  }
  pause_ = was_ending == deadline_.is_set()
               ? std::min(2 * pause_, kLongestPause)
               : kFirstPause;

  if (deadline_.has_passed()) {
    trouble_.report(problem);
    throw GaveUp();
  }
}

Client::Client(const Server& server, Seconds timeout, const Deadline& deadline,
               Trouble& trouble)
    : server_(server),
      deadline_(deadline),
      trouble_(trouble),
      connection_(server, timeout, deadline) {}

Response Client::send(const Request& request, Retry retry) {
  constexpr int kFewTimes = 6;
  BackOff back_off(deadline_, trouble_);
  for (int times_sent = 0;;) {
    if (deadline_.has_passed()) {
      throw GaveUp();
    }
    Response response = connection_.send(request);
    if (response.status == 0 && deadline_.has_passed()) {
      throw GaveUp();
    }

    times_sent += response.was_sent && response.status != 429 ? 1 : 0;
    if (!is_temporary(response) ||
        (retry == Retry::kAFewTimes && times_sent == kFewTimes) ||
        (retry == Retry::kIfNotDone && may_have_been_done(response))) {
      return response;
    }
    back_off.after(describe(response), response.retry_after);
  }
}

std::string Client::describe(const Response& response) const {
  if (response.status == 0) {
    return "there is no answer (" + response.body + ")";
  }
  const auto answer = "the answer is HTTP " + std::to_string(response.status);
  if (response.status == 401 || response.status == 403) {
    return answer +
           ", so check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and "
           "MLFLOW_TRACKING_PASSWORD";
  }

  const std::string message = error_field(response, "message");
  const auto holds = [&](const std::string& secret) {
    return !secret.empty() && message.find(secret) != std::string::npos;
  };
  const bool is_shown = !message.empty() && !holds(server_.token) &&
                        !holds(server_.password) && !holds("Basic ");
  constexpr size_t kLongestMessage = 300;
  return is_shown
             ? answer + " " + json_text(first_bytes(message, kLongestMessage))
             : answer;
}

std::string json_text(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false,
                   Json::error_handler_t::replace);
}

bool is_success(const Response& response) {
  return response.status / 100 == 2;
}

bool is_temporary(const Response& response) {
  return response.status == 0 || response.status == 408 ||
         response.status == 429 || response.status >= 500;
}

std::string error_field(const Response& response, const char* key) {
  try {
    return Json::parse(response.body).at(key);
  } catch (const Json::exception&) {
    return "";  // such as a proxy's page of HTML
  }
}

}  // namespace mlflow
