#pragma once

#include <string>
#include <utility>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// A number to report. As a tensor it is only read when somebody wants it.
struct LEVIN_API NamedValue {
  NamedValue(std::string name, at::Tensor value);
  NamedValue(std::string name, double value);

  std::string name;
  at::Tensor value;
};

using Scalars = std::vector<NamedValue>;

/// What a regularizer or a loss computes.
struct Term {
  /// A scalar that can be differentiated.
  at::Tensor value{};

  /// Logged beside it, as train_<label>/<name>.
  Scalars metrics{};
};

// Plugins pass these by value, so their layout can never change.
static_assert(sizeof(NamedValue) == sizeof(std::string) + sizeof(void*));
static_assert(sizeof(Term) == sizeof(Scalars) + sizeof(void*));

}  // namespace levin
