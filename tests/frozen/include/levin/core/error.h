#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include <levin/core/api.h>

namespace levin {

/// What Levin throws. The message gives the place, what was found there and
/// what was expected, and is fit to show to a user as it is.
class LEVIN_API Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message);
  ~Error() override;
};

/// The message of any exception, without the stack trace that LibTorch adds.
LEVIN_API std::string message_of(const std::exception& error);

namespace detail {

/// These write one line to standard error.
LEVIN_API void warn(std::string_view message);
LEVIN_API void notice(std::string_view message);

/// The message of the exception that is being handled, whatever its type.
std::string current_message();

}  // namespace detail
}  // namespace levin
