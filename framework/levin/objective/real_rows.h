// Takes the padding out of a batch, so that no plugin needs to know about it.
#pragma once

#include <optional>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/batch.h>
#include <levin/core/step.h>

namespace levin::detail {

/// How a tensor that a plugin is handed came from one that the module used.
struct Selection {
  at::Tensor whole{};
  at::Tensor rows{};

  /// The rows that Step::mask keeps, or else the field's own real part. With
  /// neither, every row is kept.
  at::Tensor indices{};
  int64_t masked_dimensions = 0;
  std::optional<Extent> extent{};

  /// The same rows of a tensor that is shaped like `whole`.
  at::Tensor applied_to(const at::Tensor& tensor) const;
};

struct RealRows {
  Batch data;
  at::Tensor output;
  std::vector<Selection> selections;

  /// The gradient of value.sum() with respect to `input`, which may be one of
  /// the tensors here even though `value` was computed from the padded one.
  at::Tensor gradient(const at::Tensor& value, const at::Tensor& input,
                      bool differentiable) const;
};

/// Applies Step::mask to the output and to the fields that line up with it, and
/// cuts any other field to its Extent. Step::extras join the fields. They and
/// the output are widened from 16 bits to float32, so that sums stay accurate.
LEVIN_API RealRows real_rows(const Batch& batch, const Step& step);

/// Returns Step::weight or its default. It checks the weight, and that the loss
/// is a scalar.
double checked_weight(const Step& step, const Batch& batch);

}  // namespace levin::detail
