#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <levin/distributed/c10d/backends.h>

namespace levin::detail {

struct Inbox;

/// A failing rank's last words to the others, and the end of its connections.
/// They go over Gloo and not through the store, which may die with rank 0.
class AbortChannel {
 public:
  /// Starts to listen. That takes no thread and no polling.
  explicit AbortChannel(BackendPtr backend);
  AbortChannel(const AbortChannel&) = delete;
  AbortChannel& operator=(const AbortChannel&) = delete;
  ~AbortChannel();

  /// Whether another rank has begun to say farewell.
  bool has_message() const;

  /// What another rank said, or nothing if none speaks within a moment.
  std::string receive();

  /// Tells each rank that is still there.
  void send(std::string_view words) const;

  /// Makes all operations with this rank fail, on this rank and on the others.
  void close_connections() const;

 private:
  BackendPtr backend_;
  std::shared_ptr<Inbox> inbox_;
};

}  // namespace levin::detail
