#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <set>
#include <string>

#include <levin/train/loop/fit_plan.h>

namespace levin::detail {

/// Collects what hooks, signals and the clock ask of a fit, which is to stop or
/// to save. A request takes effect at the next sync, on all ranks at once.
class FitControl {
 public:
  FitControl(const TrainerConfig& config, const Group& group,
             const FitPlan& plan, Progress& progress)
      : config_(config), group_(group), plan_(plan), progress_(progress) {}

  void request_stop() { wants_stop_ = true; }
  void request_checkpoint(const std::filesystem::path& path);
  void drop_requests();

  /// Stops the fit as a signal would, so that it is saved. After that,
  /// throw_failure() throws on all ranks.
  void stop_for(const std::exception& failure);
  void throw_failure() const;

  /// Shares the requests, signals and clocks of all ranks, in one collective.
  /// It also adds the time since the last sync to the progress.
  void sync_stop_flags();

  /// These three give the state at the latest sync. A signal of 0 is none.
  int signal() const { return signal_; }
  bool is_stop_requested() const { return is_stop_requested_; }
  std::set<std::filesystem::path> take_checkpoint_requests();

  /// Whether the fit is over. It never is in the middle of a window.
  bool should_stop() const;

 private:
  void gather_checkpoint_requests();

  const TrainerConfig& config_;
  const Group& group_;
  const FitPlan& plan_;
  Progress& progress_;

  bool wants_stop_ = false;  // on this rank
  bool is_stop_requested_ = false;
  int signal_ = 0;
  std::optional<std::string> failure_;  // on this rank
  std::set<std::filesystem::path> checkpoint_requests_;
  std::chrono::steady_clock::time_point last_sync_ =
      std::chrono::steady_clock::now();
};

}  // namespace levin::detail
