// Warnings and notices: how to give one, and how a host takes them over.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/error.h>

namespace levin {

/// Only levin::cli reports errors in this way. Everything else throws them.
enum class Severity : uint8_t { kNotice, kWarning, kError };

/// The message has no prefix and no final line break.
using MessageHandler = std::function<void(Severity, std::string_view message)>;

/// Sends this process's messages to `handler`, or to standard error if it is
/// empty. Returns the handler that was set before, which no other thread is
/// running by then.
///
/// Any thread may call the handler, but only one at a time. If it throws, or
/// gives a message itself, that message goes to standard error.
LEVIN_API MessageHandler set_message_handler(MessageHandler handler);

/// warn(message) and notice(message), for plugins and modules.
using detail::notice;
using detail::warn;

namespace detail {
LEVIN_API void send_message(Severity severity, std::string_view message);
}

}  // namespace levin
