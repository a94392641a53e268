#pragma once

#include <csignal>

#include <pthread.h>

namespace levin::detail {

/// Threads that start while this lives never receive a signal. The host's
/// signals then go to its own threads, and writing to a rank that has died is
/// an error and not a fatal SIGPIPE.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  const sigset_t& before() const { return before_; }

 private:
  sigset_t before_{};
};

}  // namespace levin::detail
