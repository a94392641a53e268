// What the recorder knows about LibTorch's operators. It all comes from their
// schemas and tags, so there is no list of supported ones.
#pragma once

#include <levin/compile/tape.h>

namespace levin::detail::compile {

/// Throws a Refusal if the host gets values from this call, or if the shape of
/// its result depends on them.
void check_reads_nothing(const Operation& call, const Tape& tape);

/// Throws a Refusal if an argument is a handle that only has a meaning now,
/// such as a stream.
void check_plain_arguments(const Operation& call);

/// Whether the operator may change the elements of that argument.
bool may_write_to(const c10::OperatorHandle& op, size_t argument);

bool is_from_aten(const c10::OperatorHandle& op);

/// Calls `visit` on the argument if it is a tensor, and on each of its tensors
/// if it is a list. The second argument of `visit` is the place in the list.
template <typename Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    visit(value.toTensor(), kNone);
  } else if (value.isList()) {
    const auto elements = value.toListRef();
    for (size_t i = 0; i < elements.size(); ++i) {
      if (elements[i].isTensor()) {
        visit(elements[i].toTensor(), static_cast<int32_t>(i));
      }
    }
  }
}

}  // namespace levin::detail::compile
