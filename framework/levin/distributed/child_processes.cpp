#include <algorithm>
#include <cstring>
#include <limits>
#include <sstream>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <levin/core/error.h>
#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/child_processes.h>
#include <levin/support/env.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

constexpr int kCannotStart = 127;

/// Strings, and the list of pointers to them that execve takes.
class ArgumentList {
 public:
  void add(std::string word) { words_.push_back(std::move(word)); }

  char* const* pointers() {
    pointers_.clear();
    for (auto& word : words_) {
      pointers_.push_back(word.data());
    }
    pointers_.push_back(nullptr);
    return pointers_.data();
  }

 private:
  std::vector<std::string> words_;
  std::vector<char*> pointers_;
};

ArgumentList own_arguments() {
  ArgumentList arguments;
  std::istringstream line(read_file("/proc/self/cmdline"));
  for (std::string word; std::getline(line, word, '\0');) {
    arguments.add(word);
  }
  return arguments;
}

ArgumentList environment_for(int rank, const RankInfo& parent) {
  ArgumentList environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with("LEVIN_CHILD_")) {
      environment.add(*entry);
    }
  }
  environment.add(fmt::format("LEVIN_CHILD_OF={}", ::getpid()));
  environment.add(fmt::format("LEVIN_CHILD_RANK={}", rank));
  environment.add(fmt::format("LEVIN_CHILD_WORLD_SIZE={}", parent.size));
  environment.add(fmt::format("LEVIN_CHILD_FILE={}", parent.file));
  return environment;
}

/// Runs this program again. The child is killed when the calling thread ends.
pid_t spawn_copy(ArgumentList environment, int shared_file,
                 const sigset_t& signal_mask) {
  const fs::path program = fs::read_symlink("/proc/self/exe");
  ArgumentList arguments = own_arguments();
  char* const* argv = arguments.pointers();
  char* const* envp = environment.pointers();
  const pid_t parent = ::getpid();

  const pid_t child = ::fork();
  if (child < 0) {
    throw Error(std::strerror(errno));
  }
  if (child > 0) {
    return child;
  }

  // Other threads may have held locks at the fork, so the child may only make
  // system calls.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() == parent) {
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::fcntl(shared_file, F_SETFD, 0);
    ::sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
    ::execve(program.c_str(), argv, envp);
  }
  ::_exit(kCannotStart);
}

}  // namespace

std::optional<RankInfo> rank_from_parent() {
  // A child's own children inherit the variables, but they are not ranks.
  if (env_variable("LEVIN_CHILD_OF") != std::to_string(::getppid())) {
    return std::nullopt;
  }
  constexpr int kMost = std::numeric_limits<int>::max();
  return RankInfo{
      .rank = integer_env_variable("LEVIN_CHILD_RANK", 1, kMost).value_or(1),
      .size =
          integer_env_variable("LEVIN_CHILD_WORLD_SIZE", 2, kMost).value_or(2),
      .file = env_variable("LEVIN_CHILD_FILE").value_or("")};
}

// The ranks' store is a file without a name, so other users cannot open it and
// a killed run leaves nothing behind. It is never closed, because the store
// outlives this object.
ChildProcesses::ChildProcesses(int world_size)
    : store_file_(::memfd_create("levin", MFD_CLOEXEC)),
      rank_info_{.size = world_size,
                 .file = fmt::format("/proc/self/fd/{}", store_file_)} {
  if (store_file_ < 0) {
    throw Error(fmt::format("cannot make a file for the ranks to meet in: {}",
                            std::strerror(errno)));
  }
  for (int rank = 1; rank < world_size; ++rank) {
    children_.push_back({.rank = rank});
  }

  // The kernel ties a child to the thread that started it, and the caller's
  // thread may be short-lived. So each child has a thread of its own.
  const BlockedSignals blocked;
  for (Child& child : children_) {
    waiters_.emplace_back(&ChildProcesses::start_and_reap, this,
                          std::ref(child), blocked.before());
    std::unique_lock lock(mutex_);
    has_changed_.wait(lock,
                      [&] { return child.id != 0 || !child.ending.empty(); });
  }
}

void ChildProcesses::start_and_reap(Child& child, const sigset_t& signal_mask) {
  std::unique_lock lock(mutex_);
  try {
    child.id = spawn_copy(environment_for(child.rank, rank_info_), store_file_,
                          signal_mask);
  } catch (const std::exception& error) {
    child.ending = fmt::format("could not be started ({})", error.what());
    has_changed_.notify_all();
    return;
  }
  has_changed_.notify_all();
  lock.unlock();

  // The child is reaped under the lock. Otherwise the destructor could kill
  // another process that has been given the same id.
  siginfo_t end{};
  ::waitid(P_PID, child.id, &end, WEXITED | WNOWAIT);
  lock.lock();
  ::waitpid(child.id, nullptr, 0);

  const bool was_killed =
      end.si_code == CLD_KILLED || end.si_code == CLD_DUMPED;
  child.ending = fmt::format(
      "{} {}", was_killed ? "was killed by signal" : "exited with status",
      end.si_status);
  if (end.si_status != 0 && (was_killed || end.si_status < 128)) {
    notice(fmt::format("rank {} {}", child.rank, child.ending));
  }
  has_changed_.notify_all();
}

void ChildProcesses::check_running() {
  const std::scoped_lock lock(mutex_);
  for (const Child& child : children_) {
    if (!child.ending.empty()) {
      throw Error(fmt::format(
          "rank {} {} before it joined. With \"devices\", each rank runs the "
          "program from its start, and must make the same Trainers",
          child.rank, child.ending));
    }
  }
}

void ChildProcesses::wait(std::chrono::milliseconds time_limit) {
  std::unique_lock lock(mutex_);
  has_changed_.wait_for(lock, time_limit, [&] {
    return std::ranges::none_of(
        children_, [](const Child& child) { return child.ending.empty(); });
  });
}

ChildProcesses::~ChildProcesses() {
  std::unique_lock lock(mutex_);
  for (const Child& child : children_) {
    if (child.ending.empty()) {
      ::kill(child.id, SIGKILL);
    }
  }
  lock.unlock();
  for (auto& waiter : waiters_) {
    waiter.join();
  }
}

}  // namespace levin::detail
