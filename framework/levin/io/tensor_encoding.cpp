#include <array>

#include <ATen/ops/tensor.h>
#include <ATen/ops/view_as_complex.h>
#include <ATen/ops/view_as_real.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/io/sparse_parts.h>
#include <levin/io/tensor_encoding.h>

namespace levin::detail {
namespace {

constexpr std::string_view kComplexMark = "@complex128";

struct SparseFormat {
  at::Layout layout;
  std::string_view mark;
};

constexpr auto kSparseFormats = std::to_array<SparseFormat>({
    {at::kSparse, "@sparse_coo/"},
    {at::kSparseCsr, "@sparse_csr/"},
    {at::kSparseCsc, "@sparse_csc/"},
    {at::kSparseBsr, "@sparse_bsr/"},
    {at::kSparseBsc, "@sparse_bsc/"},
});

StateDict parts_of_sparse(const at::Tensor& tensor) {
  StateDict parts;
  parts.set("size", at::tensor(tensor.sizes()));
  if (tensor.is_sparse()) {
    // Coalescing would change the order of sums, and so their rounding.
    parts.set("indices", tensor._indices());
    parts.set("values", tensor._values());
    parts.set_integer("is_coalesced", tensor.is_coalesced() ? 1 : 0);
    return parts;
  }

  const bool by_rows =
      tensor.layout() == at::kSparseCsr || tensor.layout() == at::kSparseBsr;
  parts.set("compressed_indices",
            by_rows ? tensor.crow_indices() : tensor.ccol_indices());
  parts.set("indices", by_rows ? tensor.col_indices() : tensor.row_indices());
  parts.set("values", tensor.values());
  return parts;
}

at::Tensor sparse_from_parts(const StateDict& stored, at::Layout layout) {
  const at::Tensor lengths = stored.tensor("size").contiguous();
  SparseParts parts{.layout = layout,
                    .size = {lengths.const_data_ptr<int64_t>(),
                             static_cast<size_t>(lengths.numel())},
                    .indices = stored.tensor("indices"),
                    .values = stored.tensor("values")};

  if (layout == at::kSparse) {
    parts.is_coalesced = stored.integer("is_coalesced") != 0;
  } else {
    parts.compressed_indices = stored.tensor("compressed_indices");
  }
  return checked_sparse_tensor(parts);
}

void decode_into(StateDict& tensors, const StateDict& stored,
                 const std::string& name) {
  for (const auto& [layout, mark] : kSparseFormats) {
    const size_t end = name.find(mark);
    if (end == std::string::npos) {
      continue;
    }
    // The first of a sparse tensor's parts decodes all of them.
    const std::string whole = name.substr(0, end);
    if (!tensors.contains(whole)) {
      const StateDict parts = stored.under(whole + std::string(mark));
      tensors.set(whole, sparse_from_parts(decode_tensors(parts), layout));
    }
    return;
  }

  if (name.ends_with(kComplexMark)) {
    tensors.set(name.substr(0, name.size() - kComplexMark.size()),
                at::view_as_complex(stored.tensor(name)));
  } else {
    tensors.set(name, stored.tensor(name));
  }
}

}  // namespace

StateDict encode_tensors(const StateDict& tensors) {
  StateDict stored;
  for (const auto& name : tensors.names()) {
    const at::Tensor& tensor = tensors.tensor(name);
    const auto* sparse = std::ranges::find(kSparseFormats, tensor.layout(),
                                           &SparseFormat::layout);
    if (sparse != kSparseFormats.end()) {
      stored.insert(name + std::string(sparse->mark),
                    encode_tensors(parts_of_sparse(tensor)));
    } else if (tensor.scalar_type() == at::kComplexDouble) {
      stored.set(name + std::string(kComplexMark),
                 at::view_as_real(tensor.resolve_conj()));
    } else {
      stored.set(name, tensor);
    }
  }
  return stored;
}

StateDict decode_tensors(const StateDict& stored) {
  StateDict tensors;
  for (const auto& name : stored.names()) {
    try {
      decode_into(tensors, stored, name);
    } catch (const c10::Error& error) {
      throw Error(fmt::format("the saved \"{}\" is damaged: {}", name,
                              message_of(error)));
    }
  }
  return tensors;
}

}  // namespace levin::detail
