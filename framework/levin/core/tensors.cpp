#include <algorithm>
#include <unordered_set>

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/tensors.h>
#include <levin/support/text.h>

namespace levin::detail {

std::string type_name(at::ScalarType type) {
  switch (type) {
    case at::kHalf:
      return "float16";
    case at::kFloat:
      return "float32";
    case at::kDouble:
      return "float64";
    case at::kByte:
      return "uint8";
    case at::kChar:
      return "int8";
    case at::kShort:
      return "int16";
    case at::kInt:
      return "int32";
    case at::kLong:
      return "int64";
    default:
      return lowercase(c10::toString(type));
  }
}

std::string describe(const at::Tensor& tensor) {
  if (!tensor.defined()) {
    return "an undefined tensor";
  }
  return fmt::format("{}[{}]", type_name(tensor.scalar_type()),
                     fmt::join(tensor.sizes(), ", "));
}

double value_of(const at::Tensor& scalar) {
  // A recording must see the read, which it only does as an operation.
  if (scalar.is_cpu() && scalar.has_storage() && !scalar.is_neg() &&
      !scalar._is_zerotensor() && scalar.numel() == 1 &&
      !c10::impl::tls_is_dispatch_key_included(kRecordingKey)) {
    if (scalar.scalar_type() == at::kFloat) {
      return *static_cast<const float*>(scalar.const_data_ptr());
    }
    if (scalar.scalar_type() == at::kDouble) {
      return *static_cast<const double*>(scalar.const_data_ptr());
    }
  }
  return scalar.item<double>();
}

at::Tensor tensor_of_numbers(const std::vector<double>& numbers) {
  auto tensor = at::empty({std::ssize(numbers)}, at::kDouble);
  std::ranges::copy(numbers, tensor.data_ptr<double>());
  return tensor;
}

at::Tensor tensor_of_bytes(std::string_view bytes) {
  auto tensor = at::empty({static_cast<int64_t>(bytes.size())}, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(tensor.data_ptr()));
  return tensor;
}

std::string bytes_of(const at::Tensor& tensor) {
  if (tensor.numel() == 0) {
    return {};
  }
  const auto dense = tensor.cpu().contiguous();
  return {static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()};
}

NamedTensors only_defined(const NamedTensors& tensors) {
  NamedTensors defined;
  for (const auto& item : tensors) {
    if (item->defined()) {
      defined.insert(item.key(), item.value());
    }
  }
  return defined;
}

NamedTensors without_repeats(const NamedTensors& tensors) {
  NamedTensors unique;
  std::unordered_set<const void*> seen;
  for (const auto& item : tensors) {
    if (seen.insert(item->unsafeGetTensorImpl()).second) {
      unique.insert(item.key(), item.value());
    }
  }
  return unique;
}

NamedTensors without(const NamedTensors& tensors,
                     const NamedTensors& unwanted) {
  std::unordered_set<const void*> identities;
  for (const auto& item : unwanted) {
    identities.insert(item->unsafeGetTensorImpl());
  }

  NamedTensors kept;
  for (const auto& item : tensors) {
    if (!identities.contains(item->unsafeGetTensorImpl())) {
      kept.insert(item.key(), item.value());
    }
  }
  return kept;
}

}  // namespace levin::detail
