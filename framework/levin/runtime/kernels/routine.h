// Levin's own code for the small calls whose rounding it changes. The eager
// step and a compiled plan both run it, so the two give the same bits.
#pragma once

#include <functional>
#include <optional>
#include <span>

#include <ATen/core/DimVector.h>
#include <ATen/core/ivalue.h>
#include <ATen/core/operator_name.h>

#include <levin/runtime/loops/elementwise.h>

namespace levin::detail {

/// The first element of each defined tensor among a call's arguments, and then
/// of each of its results.
class Addresses {
 public:
  Addresses(std::span<void* const> all) : all_(all) {}

  float* operator[](size_t tensor) const { return as<float>(tensor); }

  template <typename Element>
  Element* as(size_t tensor) const {
    return static_cast<Element*>(all_[tensor]);
  }

  std::span<void* const> all() const { return all_; }

 private:
  std::span<void* const> all_;
};

/// One call of an operator, for given shapes and options.
struct Routine {
  /// The sizes of its results, which are contiguous and in float32.
  c10::SmallVector<at::DimVector, 2> results;

  std::function<void(Addresses)> run;

  /// Set if all it does is to apply this function to its tensors.
  std::optional<Primitive> function{};
};

/// It never looks at a tensor's elements. It returns nullopt for any call that
/// the stock kernel should handle or reject.
using RoutineMaker = std::optional<Routine> (*)(c10::ArrayRef<c10::IValue>);

/// The routine that this thread, which must have a Tuning, runs for a call on
/// the CPU, if any.
std::optional<Routine> find_routine(const c10::OperatorName& name,
                                    c10::ArrayRef<c10::IValue> arguments);

}  // namespace levin::detail
