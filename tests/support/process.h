#pragma once

#include <functional>
#include <string>
#include <vector>

#include <sys/types.h>

#include "support/files.h"

namespace testing {

struct Outcome {
  /// The exit status, or minus the signal that killed it.
  int status = 0;
  std::string out;
  std::string err;
};

/// A child process. It is killed if it still runs when this is destroyed.
class Process {
 public:
  /// The program is looked for on PATH. To set variables, start with "env".
  explicit Process(const std::vector<std::string>& command,
                   const fs::path& folder = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  pid_t id() const { return id_; }
  bool is_running() const;
  void signal(int number) const;
  Outcome wait();

 private:
  TempDir streams_;
  pid_t id_ = 0;
};

Outcome run(const std::vector<std::string>& command,
            const fs::path& folder = {});

/// Polls until `condition` holds. Throws after two minutes.
void wait_until(const std::function<bool()>& condition);

}  // namespace testing
