// Elementwise operations, in the terms that a fused loop has.
#pragma once

#include <variant>
#include <vector>

#include <levin/compile/tape.h>
#include <levin/runtime/loops/elementwise.h>

namespace levin::detail::compile {

/// A number, a tensor, or a function of other expressions.
struct Expression {
  std::variant<float, Value, Primitive> head;
  std::vector<Expression> inputs{};
};

/// Sets each element of the target. Tensors broadcast to the target's shape.
struct Assignment {
  Value target;
  Expression value;
};

}  // namespace levin::detail::compile
