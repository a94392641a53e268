#pragma once

#include <cstdint>
#include <span>

#include <levin/optim/algorithm.h>
#include <levin/optim/per_group.h>

namespace levin::detail {

/// PyTorch's ReduceLROnPlateau.
class Plateau {
 public:
  explicit Plateau(const Options& options);

  /// Throws if "min_lr" is a list of another length.
  void check_group_count(size_t count) const { least_lrs_.at(0, count); }

  /// Lowers the rates once more than `patience` values have not improved.
  void observe(double value, Algorithm& algorithm,
               std::span<const size_t> groups);

  void save(StateDict& state) const;
  void load(const StateDict& state);

 private:
  bool improves(double value) const;

  bool minimizes_;
  double factor_;
  int64_t patience_;
  double threshold_;
  bool is_relative_;
  int64_t cooldown_;
  PerGroup least_lrs_;
  double least_change_;

  double best_;
  int64_t bad_count_ = 0;
  int64_t cooldown_left_ = 0;
};

}  // namespace levin::detail
