#include <array>
#include <cmath>
#include <csignal>
#include <sstream>

#include <ATen/ops/from_blob.h>

#include <levin/runtime/signals.h>
#include <levin/train/loop/fit_control.h>

namespace levin::detail {
namespace {

// It goes to the other ranks in the place of a signal, and is above them all.
constexpr int kFailure = NSIG;

}  // namespace

void FitControl::stop_for(const std::exception& failure) {
  failure_ = failure_.value_or(failure.what());
}

void FitControl::throw_failure() const {
  if (signal_ == kFailure) {
    throw Error(failure_.value_or("rank 0 cannot write its logs"));
  }
}

void FitControl::request_checkpoint(const std::filesystem::path& path) {
  checkpoint_requests_.insert(std::filesystem::absolute(path));
}

void FitControl::drop_requests() {
  wants_stop_ = is_stop_requested_ = false;
  checkpoint_requests_.clear();
}

void FitControl::sync_stop_flags() {
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> passed =
      now - std::exchange(last_sync_, now);

  const int received = config_.handle_signals ? SignalWatch::received() : 0;
  std::array<double, 4> flags = {
      passed.count(), wants_stop_ ? 1.0 : 0.0,
      static_cast<double>(failure_ ? kFailure : received),
      static_cast<double>(checkpoint_requests_.size())};
  if (group_.size() > 1) {
    group_.all_reduce(
        at::from_blob(flags.data(), {std::ssize(flags)}, at::kDouble),
        Reduction::kMax);
  }
  const auto [seconds, stop, signal, requests] = flags;

  progress_.seconds += seconds;
  is_stop_requested_ =
      stop != 0 || progress_.seconds >= config_.max_time.value_or(INFINITY);
  signal_ = static_cast<int>(signal);
  if (requests > 0 && group_.size() > 1) {
    gather_checkpoint_requests();
  }
}

void FitControl::gather_checkpoint_requests() {
  std::string own;
  for (const auto& path : checkpoint_requests_) {
    own += path.string() + '\0';
  }
  for (const auto& theirs : group_.all_gather(own)) {
    std::istringstream paths(theirs);
    for (std::string path; std::getline(paths, path, '\0');) {
      checkpoint_requests_.insert(path);
    }
  }
}

std::set<std::filesystem::path> FitControl::take_checkpoint_requests() {
  return std::exchange(checkpoint_requests_, {});
}

bool FitControl::should_stop() const {
  const bool may_stop_early = progress_.epoch >= config_.min_epochs &&
                              progress_.global_step >= config_.min_steps;
  const bool is_over =
      signal_ != 0 ||
      (config_.max_steps && progress_.global_step >= *config_.max_steps) ||
      (plan_.epochs && progress_.epoch >= *plan_.epochs) ||
      (is_stop_requested_ && may_stop_early);
  return is_over && progress_.batches_in_window == 0;
}

}  // namespace levin::detail
