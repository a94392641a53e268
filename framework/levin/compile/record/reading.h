#pragma once

#include <levin/compile/tape.h>

namespace levin::detail::compile {

/// A number that the step took from a tensor's elements, such as how many rows
/// a mask keeps. A plan only holds for the batches that give the same number.
struct Reading {
  std::string_view subject;

  /// They make the tensor from the batch, and change nothing else.
  std::vector<Operation> operations;
  ValueId tensor;

  ValueReader read;
  int64_t answer;
};

/// The operations of the tape so far that lead to a value. It is nullopt unless
/// they can also run ahead of the step, and cost little.
std::optional<std::vector<Operation>> operations_behind(ValueId value,
                                                        const Tape& tape);

}  // namespace levin::detail::compile
