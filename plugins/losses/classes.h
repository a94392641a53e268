// Outputs with a score for each class, and the labels that go with them.
#pragma once

#include <optional>

#include "target.h"

namespace losses {

/// Finds the output's dimension of classes.
class ClassDimension {
 public:
  static constexpr levin::OptionInfo kOption = {
      "class_dim", "integer", "",
      "The output's dimension of classes. Unset, it is 1 or the last, "
      "whichever the labels lack."};

  explicit ClassDimension(const levin::Options& options)
      : given_(options.find<int64_t>("class_dim")) {}

  bool is_given() const { return given_.has_value(); }

  /// The output, with its classes last. `labels` is undefined if there are
  /// none.
  at::Tensor moved_last(const at::Tensor& output,
                        const at::Tensor& labels = {});

  void save(levin::StateDict& state) const;
  void load(const levin::StateDict& state);

 private:
  int64_t find(const at::Tensor& output, const at::Tensor& labels) const;

  std::optional<int64_t> given_;
  /// From an earlier batch. A later one may have as many tokens as classes.
  std::optional<int64_t> found_;
};

/// The class numbers of one batch.
class Labels {
 public:
  static constexpr int64_t kIgnoredByDefault = -100;
  static constexpr levin::OptionInfo kOption = {
      "ignore_index", "integer", "-100", "Items with this label do not count."};

  /// `scores` has its classes last.
  Labels(const at::Tensor& labels, const at::Tensor& scores,
         int64_t ignore_index);

  /// In the shape of the scores without their classes.
  const at::Tensor& numbers() const { return numbers_; }
  at::Tensor is_ignored() const { return numbers_.eq(ignore_index_); }

  /// Minus the sum of each label's score times its class weight, and the sum of
  /// those weights. On the CPU, it throws if a label is no class.
  levin::LossSum negative_sum(const at::Tensor& scores,
                              const at::Tensor& weights = {}) const;

  /// On a GPU, this gives NaN if a label is no class.
  at::Tensor checked(const at::Tensor& sum) const;

 private:
  int64_t ignore_index_;
  at::Tensor numbers_;
  at::Tensor is_valid_;  // it is undefined on the CPU
};

}  // namespace losses
