// Where the tracking server is, and how to log in to it.
#pragma once

#include <optional>
#include <string>

#include <levin/core/options.h>

namespace mlflow {

struct Server {
  /// It has no credentials and no slash at its end, and is safe to show.
  std::string uri{};

  /// Either a user and a password, or a token, or neither.
  std::string user{};
  std::string password{};
  std::string token{};

  /// A file of certificates to trust in place of the system's.
  std::string certificates{};
};

/// Reads the option "tracking_uri". A config is written to the run's folder and
/// to its checkpoints, so a URI with credentials is an error here.
std::optional<std::string> read_tracking_uri(const levin::Options& options);

/// Takes the credentials from the environment, and also the URI if none is
/// given. No error shows either of them.
Server find_server(const std::optional<std::string>& tracking_uri);

}  // namespace mlflow
