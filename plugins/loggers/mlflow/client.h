// Requests that are tried again until they succeed.
#pragma once

#include <cstdint>
#include <string>

#include <nlohmann/json_fwd.hpp>

#include "http.h"
#include "trouble.h"

namespace mlflow {

using Json = nlohmann::json;

/// The run has ended, and there is no time or no hope left for the request.
struct GaveUp {};

/// Paces the attempts at one thing, and reports it if they keep failing.
class BackOff {
 public:
  BackOff(const Deadline& deadline, Trouble& trouble)
      : deadline_(deadline), trouble_(trouble) {}

  /// Sleeps twice as long as the last time, or as long as the server has asked.
  void after(const std::string& problem, Seconds retry_after = {});

 private:
  static constexpr Seconds kFirstPause{0.25};

  const Deadline& deadline_;
  Trouble& trouble_;
  Clock::time_point start_ = Clock::now();
  Seconds pause_ = kFirstPause;
};

/// Which failures a request is tried again after.
enum class Retry : uint8_t {
  /// No answer, 429 or 5xx.
  kAlways,

  /// The same, but only a few times if the server is there. So one file that it
  /// cannot take does not hold up everything else.
  kAFewTimes,

  /// The same, unless the request may have been carried out.
  kIfNotDone,
};

class Client {
 public:
  Client(const Server& server, Seconds timeout, const Deadline& deadline,
         Trouble& trouble);

  /// Returns the last response, which may be a refusal. Throws GaveUp.
  Response send(const Request& request, Retry retry = Retry::kAlways);

  /// What went wrong, without the credentials even if the server repeats them.
  std::string describe(const Response& response) const;

 private:
  Server server_;
  const Deadline& deadline_;
  Trouble& trouble_;
  Connection connection_;
};

/// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& json);

bool is_success(const Response& response);

/// Whether the same request may succeed later.
bool is_temporary(const Response& response);

/// A text in MLflow's answer to a failed request, if it is one.
std::string error_field(const Response& response, const char* key);

}  // namespace mlflow
