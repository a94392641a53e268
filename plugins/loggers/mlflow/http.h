// One request to the server, with libcurl.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "deadline.h"
#include "server.h"

namespace mlflow {

struct Request {
  /// "GET", "POST" with JSON, or "PUT" with a file.
  std::string_view method;
  std::string path;
  std::string_view body{};
};

struct Response {
  /// If it is 0, there was no answer, and `body` says why.
  long status = 0;
  std::string body{};

  bool was_sent = false;
  Seconds retry_after{};
};

class Connection {
 public:
  Connection(const Server& server, Seconds timeout, const Deadline& deadline);

  /// It gives up within a second of the deadline.
  Response send(const Request& request);

 private:
  std::string uri_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// As a part of a URL. Slashes stay as they are.
std::string url_escaped(std::string_view text);

}  // namespace mlflow
