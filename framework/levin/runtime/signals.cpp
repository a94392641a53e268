#include <atomic>
#include <csignal>
#include <mutex>

#include <levin/runtime/signals.h>

namespace levin::detail {
namespace {

std::atomic<int> received_signal = 0;

// Trainers on several threads share one pair of handlers.
std::mutex watch_mutex;
int watch_count = 0;
struct sigaction host_term_action;
struct sigaction host_int_action;

void record_signal(int signal) {
  received_signal = signal;
  if (signal == SIGINT) {
    ::sigaction(SIGINT, &host_int_action, nullptr);
  }
}

}  // namespace

SignalWatch::SignalWatch() {
  const std::scoped_lock lock(watch_mutex);
  if (watch_count++ == 0) {
    struct sigaction action{};
    action.sa_handler = record_signal;
    action.sa_flags = SA_RESTART;
    ::sigaction(SIGTERM, &action, &host_term_action);
    ::sigaction(SIGINT, &action, &host_int_action);
  }
}

SignalWatch::~SignalWatch() {
  const std::scoped_lock lock(watch_mutex);
  if (--watch_count == 0) {
    ::sigaction(SIGTERM, &host_term_action, nullptr);
    ::sigaction(SIGINT, &host_int_action, nullptr);
    received_signal = 0;
  }
}

int SignalWatch::received() {
  return received_signal.load(std::memory_order_relaxed);
}

}  // namespace levin::detail
