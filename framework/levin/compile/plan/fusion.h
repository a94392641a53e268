#pragma once

#include <c10/util/FunctionRef.h>

#include <levin/compile/plan/access.h>

namespace levin::detail::compile {

/// Whether a loop can do it, and is not slower than LibTorch's kernel.
bool suits_a_loop(const Assignment& assignment);

/// Assignments that follow each other, and that become one loop.
class Fusion {
 public:
  /// They must have equally many elements. And since the loop takes a block at
  /// a time, all of them must see a buffer that it writes to in the same way.
  bool accepts(const Assignment& assignment) const;
  void add(const Assignment& assignment);

  /// A buffer for which `is_internal` is true never gets into memory.
  Kernel finish(c10::function_ref<bool(BufferId)> is_internal) const;

 private:
  std::vector<Assignment> assignments_;
  std::vector<Access> reads_;
  std::vector<Access> writes_;
};

}  // namespace levin::detail::compile
