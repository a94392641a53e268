// Functions of single float32 elements, applied to many at once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace levin::detail {

/// The inputs are a, b and c. True is 1, and false is 0.
enum class Primitive : uint8_t {
  // These round once, as IEEE 754 says, so they give LibTorch's bits.
  kCopy,
  kNegate,
  kAbs,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kLess,
  kLessOrEqual,
  kEqual,
  kNotEqual,
  kWhere,         // a ? b : c
  kAtLeast,       // a < b ? b : a, so a NaN in a stays
  kAtMost,        // b < a ? b : a
  kUnlessAtMost,  // b <= c ? 0 : a

  // These may differ from LibTorch in the last bit.
  kSqrt,
  kExp,
  kLog,
  kSigmoid,
  kTanh,
  kTanhBackward,  // a * (1 - b * b)
};

/// Elements that follow each other in memory, or one that stands for all.
struct Elements {
  const float* data;
  bool is_uniform;
};

/// An element's result does not depend on its position. `result` may be one of
/// the inputs, and the inputs that the function does not take are ignored.
void apply(Primitive function, const std::array<Elements, 3>& inputs,
           float* result, size_t count);

}  // namespace levin::detail
