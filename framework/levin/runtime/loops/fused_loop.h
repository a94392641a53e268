// A chain of elementwise functions, run as one pass over memory.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <levin/runtime/loops/elementwise.h>

namespace levin::detail {

/// The order in which a loop visits the elements of a tensor.
struct Walk {
  struct Axis {
    int64_t size, stride;

    bool operator==(const Axis&) const = default;
  };

  /// The innermost comes first. There is at least one.
  std::vector<Axis> axes;

  /// Otherwise the elements are float32.
  bool is_boolean = false;

  bool operator==(const Walk&) const = default;
};

/// It takes all its steps on one block of elements before it goes on to the
/// next. So what one step hands to another never leaves the first cache, and no
/// code has to be generated.
struct FusedLoop {
  /// Where a block of float32 numbers is. `index` counts within its kind.
  struct Place {
    enum class Kind : uint8_t {
      kNumber,
      kRegister,
      kContiguous,  // an operand whose elements follow each other
      kUniform,     // an operand whose first element stands for all
    };

    Kind kind = Kind::kNumber;
    int32_t index = 0;
  };

  struct Step {
    enum class Kind : uint8_t { kApply, kGather, kScatter };

    Kind kind = Kind::kApply;
    Primitive function = Primitive::kCopy;
    std::array<Place, 3> inputs{};
    Place result{};

    /// What a gather reads, or a scatter writes its first input to.
    int32_t operand = 0;
  };

  std::vector<Step> steps;
  std::vector<Walk> operands;
  std::vector<float> numbers = {0};
  int32_t register_count = 0;

  /// Computes the elements from `begin` to before `end`. `addresses` has the
  /// first element of each operand.
  void run(std::span<void* const> addresses, int64_t begin, int64_t end) const;
};

}  // namespace levin::detail
