#include <mutex>
#include <vector>

#include <levin/core/error.h>
#include <levin/runtime/generator_watch.h>

namespace levin::detail {
namespace {

struct LiveRuns {
  std::mutex mutex;
  std::vector<GeneratorWatch*> watches;
};

LiveRuns& live_runs() {
  // It is never destroyed, because a Stepper may be a static variable.
  static auto* const runs = new LiveRuns;
  return *runs;
}

}  // namespace

GeneratorWatch::GeneratorWatch(bool is_seeded) : is_seeded_(is_seeded) {
  const std::scoped_lock lock(live_runs().mutex);
  live_runs().watches.push_back(this);
}

GeneratorWatch::~GeneratorWatch() {
  const std::scoped_lock lock(live_runs().mutex);
  std::erase(live_runs().watches, this);
}

void GeneratorWatch::enter() {
  const auto thread = std::this_thread::get_id();
  if (thread == thread_) {
    return;
  }

  const std::scoped_lock lock(live_runs().mutex);
  thread_ = thread;
  for (GeneratorWatch* other : live_runs().watches) {
    const bool is_elsewhere =
        other->thread_ != thread && other->thread_ != std::thread::id();
    if (is_elsewhere && (is_seeded_ || other->is_seeded_) && !was_reported_) {
      was_reported_ = other->was_reported_ = true;
      notice(
          "two runs on different threads share LibTorch's random generator, so "
          "\"seed\" cannot make their initial weights or their dropout repeat. "
          "Give each thread a levin::RandomStream");
    }
  }
}

}  // namespace levin::detail
