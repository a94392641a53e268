#pragma once

#include <levin/plugin.h>

namespace metrics {

/// A batch's scores as [N, C], and its labels. There are three kinds of task:
///
///   multi-class   The labels are [N], and are the numbers of classes.
///   binary        The labels are [N] and C is 1. The score is that of class 1.
///   multi-label   The labels are [N, C], and each column is a binary task.
struct Samples {
  at::Tensor scores;
  at::Tensor labels;

  /// The labels that count, or undefined if all do. Leaving the others out
  /// would mean waiting for the device, to learn how many there are.
  at::Tensor mask{};

  bool is_multilabel() const { return labels.dim() == 2; }
  bool is_multiclass() const { return !is_multilabel() && scores.size(1) != 1; }

  /// The number of values that a label can have.
  int64_t classes() const { return is_multiclass() ? scores.size(1) : 2; }

  /// `values`, which has the labels' shape, with 0 where a label does not
  /// count.
  at::Tensor masked(const at::Tensor& values) const {
    return mask.defined() ? values.masked_fill(~mask, 0) : values;
  }

  /// How many labels fall in each of `size` bins. Unlike bincount, this does
  /// not wait for the device.
  at::Tensor count_by(const at::Tensor& bins, int64_t size) const {
    const auto ones =
        mask.defined() ? mask.to(at::kLong) : bins.new_ones(bins.sizes());
    return bins.new_zeros({size}).scatter_add_(0, bins.flatten(),
                                               ones.flatten());
  }
};

}  // namespace metrics
