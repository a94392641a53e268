#include <array>
#include <iostream>
#include <memory>
#include <mutex>
#include <utility>

#include <c10/util/Exception.h>
#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <unistd.h>

#include <levin/core/error.h>
#include <levin/core/messages.h>

namespace levin {
namespace {

struct MessageRoute {
  std::recursive_mutex mutex;  // the handler runs under it, and may call Levin
  std::shared_ptr<MessageHandler> handler;
  bool is_in_handler = false;
};

// It is never destroyed, because a static object's destructor may still warn.
MessageRoute& message_route() {
  static auto* const route = new MessageRoute;
  return *route;
}

/// Returns whether there is a handler and it took the message.
bool give_to_handler(MessageRoute& route, Severity severity,
                     std::string_view message) {
  // The copy keeps a handler alive that replaces itself.
  const auto handler = route.handler;
  if (!handler || route.is_in_handler) {
    return false;
  }
  route.is_in_handler = true;
  const auto leave = c10::make_scope_exit([&] { route.is_in_handler = false; });
  try {
    (*handler)(severity, message);
    return true;
  } catch (...) {
    detail::warn("the message handler failed: " + detail::current_message());
    return false;
  }
}

void print_message(Severity severity, std::string_view message) {
  constexpr std::array kPrefixes = {"", "warning: ", "error: "};

  // On a terminal, first wipe the progress bar off the line.
  const char* wipe = ::isatty(STDERR_FILENO) != 0 ? "\x1b[K" : "";
  std::cerr << fmt::format("{}levin: {}{}\n", wipe,
                           kPrefixes.at(static_cast<size_t>(severity)),
                           message);
}

}  // namespace

Error::Error(const std::string& message) : std::runtime_error(message) {}

Error::~Error() = default;

std::string message_of(const std::exception& error) {
  if (const auto* torch_error = dynamic_cast<const c10::Error*>(&error)) {
    return torch_error->what_without_backtrace();
  }
  return error.what();
}

MessageHandler set_message_handler(MessageHandler handler) {
  auto other =
      handler ? std::make_shared<MessageHandler>(std::move(handler)) : nullptr;
  MessageRoute& route = message_route();
  const std::scoped_lock lock(route.mutex);
  route.handler.swap(other);
  return other ? *other : nullptr;
}

namespace detail {

void send_message(Severity severity, std::string_view message) {
  MessageRoute& route = message_route();
  const std::scoped_lock lock(route.mutex);
  if (!give_to_handler(route, severity, message)) {
    print_message(severity, message);
  }
}

void warn(std::string_view message) {
  send_message(Severity::kWarning, message);
}

void notice(std::string_view message) {
  send_message(Severity::kNotice, message);
}

std::string current_message() {
  try {
    throw;
  } catch (const std::exception& error) {
    return message_of(error);
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace detail
}  // namespace levin
