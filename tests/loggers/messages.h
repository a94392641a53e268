#pragma once

#include <string>
#include <vector>

#include <levin/core/messages.h>

namespace testing {

/// Takes Levin's messages while it lives.
class Messages {
 public:
  Messages() = default;
  Messages(const Messages&) = delete;
  Messages& operator=(const Messages&) = delete;
  ~Messages() { levin::set_message_handler(before_); }

  std::vector<std::string> warnings;
  std::vector<std::string> notices;

 private:
  levin::MessageHandler before_ = levin::set_message_handler(
      [this](levin::Severity severity, std::string_view message) {
        (severity == levin::Severity::kNotice ? notices : warnings)
            .emplace_back(message);
      });
};

}  // namespace testing
