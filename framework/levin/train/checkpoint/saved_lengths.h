#pragma once

#include <c10/util/FunctionRef.h>

#include <levin/core/state_dict.h>
#include <levin/support/text.h>

namespace levin::detail {

/// Gives a weight other rows, and drops its gradient.
void replace_rows(const at::Tensor& weight, const at::Tensor& rows);

/// The names of the weights that replace_rows() has changed, in any run.
Names resized_among(const NamedTensors& weights);

/// A weight that has been resized, here or before it was saved, takes the
/// length that it has in a checkpoint. For any other weight, another length
/// stays an error.
class SavedLengths {
 public:
  SavedLengths(const NamedTensors& weights, const StateDict& saved,
               const Names& resized);

  /// The weights as they would be, to check the file against before any
  /// changes.
  const NamedTensors& stand_ins() const { return stand_ins_; }

  /// Calls `replace` on each weight whose length changes, with rows of zeros.
  void adopt(
      c10::function_ref<void(const at::Tensor& weight, const at::Tensor& rows)>
          replace = replace_rows) const;

 private:
  NamedTensors weights_;
  NamedTensors stand_ins_;
  Names resized_;
};

}  // namespace levin::detail
