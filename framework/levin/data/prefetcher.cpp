#include <levin/data/prefetcher.h>

namespace levin::detail {

Prefetcher::Prefetcher(std::function<Batch(int64_t)> make, const Plan& plan)
    : make_(std::move(make)), plan_(plan), next_to_submit_(plan.first) {
  for (int i = 0; i < plan.workers; ++i) {
    workers_.emplace_back([this](const std::stop_token& stop) { work(stop); });
  }
  submit_ahead();
}

std::optional<Batch> Prefetcher::next() {
  if (pending_.empty()) {
    // Either the pass is over, or there are no workers.
    return next_to_submit_ < plan_.end ? std::optional(make_(next_to_submit_++))
                                       : std::nullopt;
  }

  auto due = std::move(pending_.front());
  pending_.pop_front();
  submit_ahead();
  return due.get();
}

void Prefetcher::submit_ahead() {
  const std::scoped_lock lock(mutex_);
  while (next_to_submit_ < plan_.end &&
         std::ssize(pending_) < plan_.max_pending) {
    jobs_.emplace_back(
        [this, batch = next_to_submit_++] { return make_(batch); });
    pending_.push_back(jobs_.back().get_future());
    has_job_.notify_one();
  }
}

void Prefetcher::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (has_job_.wait(lock, stop, [&] { return !jobs_.empty(); }) &&
         !stop.stop_requested()) {
    auto job = std::move(jobs_.front());
    jobs_.pop_front();
    lock.unlock();
    job();
    lock.lock();
  }
}

}  // namespace levin::detail
