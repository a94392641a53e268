#pragma once

#include <span>
#include <vector>

#include <levin/optim/updater.h>
#include <levin/plugin/report.h>
#include <levin/train/step/optimization.h>

namespace levin::detail {

/// Makes each supervised loss a mean over a whole accumulation window, on all
/// ranks together.
///
/// The Updater weights a batch by Step::weight. A loss must be weighted by its
/// own count instead, and the total of those is only known at the window's last
/// batch. So until then the parameters' gradients hold the first loss alone,
/// scaled for the counts so far. The gradients of each further loss, and those
/// of the rest of the total, are kept apart. Counts stay on their device.
class SupervisedWindow {
 public:
  /// The references must outlive it.
  SupervisedWindow(size_t losses, const NamedTensors& parameters,
                   const Updater& updater, at::Device device);

  /// What to give the Updater in place of the report's total. Every rank calls
  /// it for every batch. A weight of 0 means that it has no data.
  at::Tensor add(const Report& report, double weight, WindowPosition position);

  /// The same for another evaluation of the window's last batch.
  at::Tensor total_of(const Report& report) const;

  /// What the gradient of that total is still to be multiplied by, apart from a
  /// factor that is the same on all ranks.
  const at::Tensor& correction() const { return correction_; }

  /// Ends a window whose last batch was not known to be the last.
  void flush();

  void resize(const at::Tensor& parameter, const at::Tensor& from);

  void save(StateDict& state) const;
  /// Returns the windows as the Updater must load them.
  std::vector<StateDict> load(std::span<const StateDict> windows);

 private:
  /// `counts` has one for each loss. It is undefined on a rank without data.
  void count(const at::Tensor& counts, double weight, WindowPosition position);
  void keep_apart(size_t part, const at::Tensor& value,
                  const at::Tensor& factor);
  void join_parts(const at::Tensor& ratios);
  void clear();

  const NamedTensors& parameters_;
  const Updater& updater_;
  /// In float64: the total of Step::weight, and then that of each loss's count.
  at::Tensor totals_;
  /// What each loss of the current batch is multiplied by.
  at::Tensor scales_;
  at::Tensor correction_;
  /// For each parameter, the sum of count * gradient. Part 0 is the
  /// unsupervised total, and part k is loss k.
  std::vector<std::vector<at::Tensor>> parts_;
};

}  // namespace levin::detail
