// Python's arithmetic on the sizes and other plain numbers of a graph.
#pragma once

#include <optional>
#include <string_view>

#include <ATen/core/ivalue.h>

namespace levin::detail::pt2 {

/// Takes and returns integers, floats or bools.
using Arithmetic = c10::IValue (*)(c10::ArrayRef<c10::IValue> numbers);

/// By the function's name in Python, without its module: "floordiv", "sym_max".
/// Each throws an Error if it gets the wrong number of arguments.
std::optional<Arithmetic> find_arithmetic(std::string_view name);

}  // namespace levin::detail::pt2
