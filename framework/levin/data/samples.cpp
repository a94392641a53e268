#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/samples.h>
#include <levin/runtime/upload.h>

namespace levin::detail {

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
    batch.set(name, tensor.index_select(0, upload(indices, tensor.device())));
  }
  return batch;
}

}  // namespace levin::detail
