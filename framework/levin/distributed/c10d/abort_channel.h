#pragma once

#include <memory>
#include <string>
#include <string_view>

#include <levin/distributed/c10d/backends.h>

namespace levin::detail {

struct Inbox;

/// Lets a failing rank tell the others why it fails, and close its connections.
/// The message goes over Gloo and not through the store, which may die with
/// rank 0.
class AbortChannel {
 public:
  /// Starts to listen. That takes no thread and no polling.
  explicit AbortChannel(BackendPtr backend);
  AbortChannel(const AbortChannel&) = delete;
  AbortChannel& operator=(const AbortChannel&) = delete;
  ~AbortChannel();

  /// Whether a message from another rank has begun to arrive.
  bool has_message() const;

  /// Another rank's message. It is empty if none arrives within a short time.
  std::string receive();

  /// Sends the message to each rank that is still connected.
  void send(std::string_view reason) const;

  /// Makes all operations with this rank fail, on this rank and on the others.
  void close_connections() const;

 private:
  BackendPtr backend_;
  std::shared_ptr<Inbox> inbox_;
};

}  // namespace levin::detail
