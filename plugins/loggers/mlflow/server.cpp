#include "server.h"

#include <algorithm>
#include <cstdlib>
#include <memory>

#include <curl/curl.h>

#include <levin/core/error.h>

namespace mlflow {
namespace {

constexpr const char* kExpectedUri =
    "expected http://HOST[:PORT][/PATH], or the same with https";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::optional<Server> parse_uri(const std::string& text) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> url(curl_url(),
                                                     curl_url_cleanup);
  const auto part = [&](CURLUPart which, unsigned flags = 0) {
    char* found = nullptr;
    curl_url_get(url.get(), which, &found, flags);
    const std::unique_ptr<char, void (*)(void*)> owner(found, curl_free);
    return std::string(found == nullptr ? "" : found);
  };

  // A secret may stand in a query. And a password with a slash in it is taken
  // for a port and a path.
  if (!(text.starts_with("http://") || text.starts_with("https://")) ||
      text.find_first_of("?#") != std::string::npos ||
      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), 0) != CURLUE_OK ||
      part(CURLUPART_PATH).find('@') != std::string::npos) {
    return std::nullopt;
  }

  Server server{.user = part(CURLUPART_USER, CURLU_URLDECODE),
                .password = part(CURLUPART_PASSWORD, CURLU_URLDECODE)};
  curl_url_set(url.get(), CURLUPART_USER, nullptr, 0);
  curl_url_set(url.get(), CURLUPART_PASSWORD, nullptr, 0);
  server.uri = part(CURLUPART_URL);
  server.uri.resize(server.uri.find_last_not_of('/') + 1);
  return server;
}

/// As in MLflow's own client, a user and a password win over a token.
void read_credentials(Server& server) {
  const std::string user = variable("MLFLOW_TRACKING_USERNAME");
  const std::string password = variable("MLFLOW_TRACKING_PASSWORD");
  const std::string token = variable("MLFLOW_TRACKING_TOKEN");

  if (!user.empty() && !password.empty()) {
    server.user = user;
    server.password = password;
  } else if (!token.empty()) {
    if (std::ranges::any_of(token, [](unsigned char c) { return c < ' '; })) {
      throw levin::Error(
          "MLFLOW_TRACKING_TOKEN: holds a control character such as a line "
          "break, expected the token alone");
    }
    server = {.uri = server.uri, .token = token};
  } else if (user.empty() != password.empty()) {
    throw levin::Error(
        "only one of MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD is "
        "set, expected both or neither");
  }
}

}  // namespace

std::optional<std::string> read_tracking_uri(const levin::Options& options) {
  auto uri = options.find<std::string>("tracking_uri");
  if (uri && uri->find('@') != std::string::npos) {
    options["tracking_uri"].fail(
        "holds credentials, which would be written to config.json. Put them in "
        "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD");
  }
  if (uri && !parse_uri(*uri)) {
    options["tracking_uri"].fail(kExpectedUri);
  }
  return uri;
}

Server find_server(const std::optional<std::string>& tracking_uri) {
  const auto uri = tracking_uri.value_or(variable("MLFLOW_TRACKING_URI"));
  if (uri.empty()) {
    throw levin::Error(
        R"(there is no server to log to. Set the option "tracking_uri", or )"
        "MLFLOW_TRACKING_URI");
  }
  auto server = parse_uri(uri);
  if (!server) {
    throw levin::Error(std::string("MLFLOW_TRACKING_URI: ") + kExpectedUri);
  }
  read_credentials(*server);
  server->certificates = variable("MLFLOW_TRACKING_SERVER_CERT_PATH");
  return *server;
}

}  // namespace mlflow
