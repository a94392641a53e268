#include "support/process.h"

#include <chrono>
#include <csignal>
#include <stdexcept>
#include <thread>
#include <utility>

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

namespace testing {

Process::Process(const std::vector<std::string>& command,
                 const fs::path& folder) {
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null",
                                     O_RDONLY, 0);
  for (const auto& [stream, name] :
       {std::pair(STDOUT_FILENO, "out"), std::pair(STDERR_FILENO, "err")}) {
    ::posix_spawn_file_actions_addopen(
        &actions, stream, (streams_ / name).c_str(), O_WRONLY | O_CREAT, 0600);
  }
  ::posix_spawn_file_actions_addchdir_np(
      &actions, (folder.empty() ? streams_.path() : folder).c_str());

  std::vector<std::string> copies = command;
  std::vector<char*> words(copies.size() + 1, nullptr);
  for (size_t i = 0; i < copies.size(); ++i) {
    words[i] = copies[i].data();
  }
  const int error =
      ::posix_spawnp(&id_, words[0], &actions, nullptr, words.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    throw std::runtime_error("cannot start " + command.front());
  }
}

Process::~Process() {
  if (id_ != 0) {
    signal(SIGKILL);
    ::waitpid(id_, nullptr, 0);
  }
}

bool Process::is_running() const {
  siginfo_t info{};
  return id_ != 0 &&
         ::waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         info.si_pid == 0;
}

void Process::signal(int number) const {
  if (id_ != 0) {
    ::kill(id_, number);
  }
}

Outcome Process::wait() {
  int status = 0;
  ::waitpid(std::exchange(id_, 0), &status, 0);
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
          .out = read(streams_ / "out"),
          .err = read(streams_ / "err")};
}

Outcome run(const std::vector<std::string>& command, const fs::path& folder) {
  return Process(command, folder).wait();
}

void wait_until(const std::function<bool()>& condition) {
  const auto deadline =
      std::chrono::steady_clock::now() + std::chrono::minutes(2);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("waited two minutes in vain");
    }
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
}

}  // namespace testing
