#include <array>
#include <atomic>
#include <csignal>
#include <mutex>

#include <levin/runtime/signals.h>

namespace levin::detail {
namespace {

constexpr std::array kWatched = {SIGTERM, SIGINT, SIGHUP, SIGPIPE};

std::atomic<int> received_signal = 0;

// Trainers on several threads share one set of handlers.
std::mutex watch_mutex;
int watch_count = 0;
std::array<struct sigaction, NSIG> host_actions;

// A child process would inherit SIG_IGN, so SIGPIPE comes here too.
void record_signal(int signal) {
  if (signal != SIGPIPE) {
    received_signal = signal;
  }
  if (signal == SIGINT) {
    ::sigaction(SIGINT, &host_actions[SIGINT], nullptr);
  }
}

bool is_taken_over(int signal) {
  return signal == SIGTERM || signal == SIGINT ||
         host_actions[signal].sa_handler == SIG_DFL;
}

}  // namespace

SignalWatch::SignalWatch() {
  const std::scoped_lock lock(watch_mutex);
  if (watch_count++ > 0) {
    return;
  }
  struct sigaction action{};
  action.sa_handler = record_signal;
  action.sa_flags = SA_RESTART;
  for (const int signal : kWatched) {
    ::sigaction(signal, nullptr, &host_actions[signal]);
    if (is_taken_over(signal)) {
      ::sigaction(signal, &action, nullptr);
    }
  }
}

SignalWatch::~SignalWatch() {
  const std::scoped_lock lock(watch_mutex);
  if (--watch_count > 0) {
    return;
  }
  for (const int signal : kWatched) {
    // The host may have set another handler in the meantime.
    struct sigaction now{};
    ::sigaction(signal, nullptr, &now);
    if (now.sa_handler == record_signal) {
      ::sigaction(signal, &host_actions[signal], nullptr);
    }
  }
  received_signal = 0;
}

int SignalWatch::received() {
  return received_signal.load(std::memory_order_relaxed);
}

}  // namespace levin::detail
