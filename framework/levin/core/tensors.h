// Helpers on tensors that several parts of the framework share.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// The dispatch key that is switched on while a thread records a step.
constexpr c10::DispatchKey kRecordingKey = c10::DispatchKey::Fake;

/// `float32` and `float32[3, 4]`, for messages.
std::string type_name(at::ScalarType type);
LEVIN_API std::string describe(const at::Tensor& tensor);

/// The value of a one-element tensor. For a float on the CPU this is a plain
/// load, some twenty times cheaper than item().
LEVIN_API double value_of(const at::Tensor& scalar);

/// A float64 vector.
at::Tensor tensor_of_numbers(const std::vector<double>& numbers);

/// Bytes as a uint8 tensor, and back.
at::Tensor tensor_of_bytes(std::string_view bytes);
std::string bytes_of(const at::Tensor& tensor);

/// Leaves out the undefined tensors that some modules register.
LEVIN_API NamedTensors only_defined(const NamedTensors& tensors);

/// The tensors, with a shared one listed under its first name alone.
NamedTensors without_repeats(const NamedTensors& tensors);

/// Those of `tensors` that are not among `unwanted`, whatever their names.
NamedTensors without(const NamedTensors& tensors, const NamedTensors& unwanted);

}  // namespace levin::detail
