#include <algorithm>

#include <ATen/EmptyTensor.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/samples.h>
#include <levin/runtime/upload.h>

namespace levin::detail {
namespace {

/// Whether copy_rows() can do it, and is done before index_select has started
/// its threads.
bool is_quick_to_copy(const at::Tensor& field, const at::Tensor& indices) {
  constexpr int64_t kFewBytes = 64 << 10;
  return field.is_cpu() && indices.is_cpu() && indices.is_contiguous() &&
         field.layout() == at::kStrided && !field.is_quantized() &&
         field.is_contiguous() && !field.is_conj() && !field.is_neg() &&
         !field.requires_grad() && field.numel() > 0 &&
         static_cast<int64_t>(field.nbytes()) / field.size(0) *
                 indices.numel() <=
             kFewBytes;
}

at::Tensor copy_rows(const at::Tensor& field, const at::Tensor& indices) {
  at::DimVector sizes(field.sizes());
  sizes[0] = indices.numel();
  at::Tensor rows = at::detail::empty_cpu(sizes, field.scalar_type());

  const size_t row_bytes = field.nbytes() / field.size(0);
  const auto* from = static_cast<const char*>(field.const_data_ptr());
  auto* to = static_cast<char*>(rows.data_ptr());
  const std::span chosen(indices.const_data_ptr<int64_t>(), indices.numel());

  // The rows lie all over the memory, so all of them are asked for at once.
  constexpr size_t kCacheLine = 64;
  for (const int64_t row : chosen) {
    TORCH_INTERNAL_ASSERT(row >= 0 && row < field.size(0));
    for (size_t byte = 0; byte < row_bytes; byte += kCacheLine) {
      __builtin_prefetch(from + (row * row_bytes) + byte);
    }
  }
  for (const int64_t row : chosen) {
    to = std::copy_n(from + (row * row_bytes), row_bytes, to);
  }
  return rows;
}

}  // namespace

int64_t count_samples(const Batch& data, std::string_view caller) {
  if (data.fields().empty()) {
    throw Error(fmt::format("{}: expected at least one field", caller));
  }

  const auto& [first_name, first] = data.fields().front();
  for (const auto& [name, tensor] : data.fields()) {
    if (tensor.dim() == 0) {
      throw Error(fmt::format(
          "{}: the field \"{}\" is a scalar, expected a row for each sample",
          caller, name));
    }
    if (tensor.size(0) != first.size(0)) {
      throw Error(fmt::format(
          "{}: the field \"{}\" has {} rows, expected {} like the field \"{}\"",
          caller, name, tensor.size(0), first.size(0), first_name));
    }
  }
  return first.size(0);
}

Batch gather_samples(const Batch& data, const at::Tensor& indices) {
  Batch batch;
  for (const auto& [name, tensor] : data.fields()) {
    batch.set(name,
              is_quick_to_copy(tensor, indices)
                  ? copy_rows(tensor, indices)
                  : tensor.index_select(0, upload(indices, tensor.device())));
  }
  return batch;
}

}  // namespace levin::detail
