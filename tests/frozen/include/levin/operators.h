// Arithmetic on tensors, such as a * b, without the rest of ATen. It stands
// apart from <levin/plugin.h> because it doubles a small plugin's compile time.
#pragma once

// Without this macro the operators' header includes every ATen function.
#pragma push_macro("AT_PER_OPERATOR_HEADERS")
#ifndef AT_PER_OPERATOR_HEADERS
#define AT_PER_OPERATOR_HEADERS
#endif
#include <ATen/TensorOperators.h>
#pragma pop_macro("AT_PER_OPERATOR_HEADERS")
