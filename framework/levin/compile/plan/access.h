#pragma once

#include <levin/compile/plan/expression.h>
#include <levin/runtime/loops/fused_loop.h>

namespace levin::detail::compile {

/// The elements of a tensor, in the order in which a loop visits them.
struct Access {
  /// A loop goes through its target in the order of the target's memory.
  static Access of(const Value& value, const Geometry& target);

  bool operator==(const Access&) const = default;

  BufferId buffer;
  size_t offset;  // in bytes
  Walk walk;
};

std::vector<Value> tensors_in(const Expression& expression);

Access write_of(const Assignment& assignment);
std::vector<Access> reads_of(const Assignment& assignment);

/// Whether the two may reach one element at different points of a loop.
bool clash(const Access& one, const Access& other);

}  // namespace levin::detail::compile
