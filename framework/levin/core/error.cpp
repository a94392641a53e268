#include <iostream>

#include <c10/util/Exception.h>
#include <fmt/format.h>
#include <unistd.h>

#include <levin/core/error.h>

namespace levin {

Error::Error(const std::string& message) : std::runtime_error(message) {}

Error::~Error() = default;

std::string message_of(const std::exception& error) {
  if (const auto* torch_error = dynamic_cast<const c10::Error*>(&error)) {
    return torch_error->what_without_backtrace();
  }
  return error.what();
}

namespace detail {

void warn(std::string_view message) {
  notice(fmt::format("warning: {}", message));
}

void notice(std::string_view message) {
  // On a terminal, first wipe the progress bar off the line.
  const char* wipe = ::isatty(STDERR_FILENO) != 0 ? "\x1b[K" : "";
  std::cerr << fmt::format("{}levin: {}\n", wipe, message);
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
