#pragma once

#include <cstdint>
#include <memory>

#include <levin/core/group.h>

namespace levin::detail {

/// For trainer.sync_batchnorm: the ranks that have a part of the current batch.
///
/// A rank without data does not run the step, so the others leave it out. They
/// have connections of their own, since gradient buckets travel during backward
/// too, and not at the same points on all ranks.
class SharedBatch {
 public:
  /// What a rank is about to do. If they differ, all of them throw.
  enum class Call : uint8_t {
    kStatistics,
    kGradients,
    kEndOfForward,
    kEndOfBackward,
    kPluginsOwnStep,
  };

  /// Every rank of the group makes one for each batch, even for an empty slice.
  /// It does nothing unless `is_enabled` and there are several ranks.
  SharedBatch(const Group& group, int64_t samples, bool is_enabled);
  SharedBatch(const SharedBatch&) = delete;
  SharedBatch& operator=(const SharedBatch&) = delete;
  ~SharedBatch();

  /// That of this thread's step. It is null on a rank without data.
  static SharedBatch* current();

  const Group& group() const { return group_; }
  bool has_summed() const { return has_summed_; }

  /// Adds the other ranks' tensors to this contiguous one.
  void sum(const at::Tensor& tensor, Call call);

  /// Throws unless all ranks that have data are at this point.
  void meet(Call call, int64_t elements = 0) const;

  /// Gives the ranks without data the running statistics of the others. Every
  /// rank calls it, and `buffers` is only asked if there are such ranks.
  void catch_up(c10::function_ref<NamedTensors()> buffers) const;

 private:
  const Group& group_;
  SharedBatch* outer_;
  std::vector<int> ranks_with_data_;
  Group peers_;
  bool has_summed_ = false;
};

/// Says by how much this rank's gradient will be multiplied, before those of
/// all ranks are added up. A gradient that flows to another rank through the
/// batch statistics must take that weight along. Nested ones multiply.
class GradientWeight {
 public:
  explicit GradientWeight(double number, at::Tensor scalar = {});
  GradientWeight(const GradientWeight&) = delete;
  GradientWeight& operator=(const GradientWeight&) = delete;
  ~GradientWeight();

  /// A scalar like `gradient`, which is 1 outside any GradientWeight.
  static at::Tensor current(const at::Tensor& gradient);

 private:
  double number_;
  at::Tensor scalar_;
  const GradientWeight* outer_;
};

}  // namespace levin::detail
