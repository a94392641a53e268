#pragma once

#include <levin/compile/plan/call.h>

namespace levin::detail::compile {

/// The assignments that give the very bits that LibTorch's kernel gives. There
/// are none for an operation that has no formula.
std::vector<Assignment> by_formula(const c10::OperatorName& name,
                                   const Call& call);

}  // namespace levin::detail::compile
