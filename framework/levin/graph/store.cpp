#include <algorithm>

#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/graph/store.h>

namespace levin::detail {

std::string GraphPart::field(std::string_view attribute) const {
  return type.empty() ? std::string(attribute)
                      : fmt::format("{}/{}", type, attribute);
}

std::string GraphPart::description() const {
  return type.empty() ? level() : fmt::format("\"{}\" {}", type, level());
}

GraphStore GraphStore::select(std::span<const int64_t> graphs) const {
  GraphStore chosen{.size = std::ssize(graphs),
                    .is_hetero = is_hetero,
                    .attributes = rows_of(attributes, graphs),
                    .texts = rows_of(texts, graphs)};

  for (const GraphPart& part : parts) {
    GraphPart own{.type = part.type,
                  .is_edges = part.is_edges,
                  .end_parts = part.end_parts};
    Ids rows;
    for (const int64_t graph : graphs) {
      const int64_t first = part.offsets[graph];
      const int64_t end = part.offsets[graph + 1];
      for (int64_t row = first; row < end; ++row) {
        rows.push_back(row);
      }
      if (part.is_edges) {
        own.ends.insert(own.ends.end(), part.ends.begin() + first,
                        part.ends.begin() + end);
      }
      own.offsets.push_back(std::ssize(rows));
    }
    own.attributes = rows_of(part.attributes, rows);
    chosen.parts.push_back(std::move(own));
  }
  return chosen;
}

std::map<std::string, const at::Tensor*> GraphStore::fields() const {
  std::map<std::string, const at::Tensor*> all;
  for (const GraphPart& part : parts) {
    for (const auto& [name, tensor] : part.attributes.fields()) {
      all.emplace(part.field(name), &tensor);
    }
  }
  for (const Batch* whole : {&attributes, &texts}) {
    for (const auto& [name, tensor] : whole->fields()) {
      all.emplace(name, &tensor);
    }
  }
  return all;
}

Ids GraphStore::totals() const {
  Ids totals;
  for (const GraphPart& part : parts) {
    totals.push_back(part.total());
  }
  return totals;
}

at::Tensor tensor_of_ids(std::span<const int64_t> ids) {
  auto tensor = at::empty({std::ssize(ids)}, at::kLong);
  std::ranges::copy(ids, tensor.mutable_data_ptr<int64_t>());
  return tensor;
}

Ids ids_of(const at::Tensor& tensor) {
  const auto dense = tensor.to(at::kCPU, at::kLong).contiguous();
  const auto* first = dense.const_data_ptr<int64_t>();
  return {first, first + dense.numel()};
}

Batch rows_of(const Batch& fields, std::span<const int64_t> rows) {
  Batch chosen;
  if (!fields.fields().empty()) {
    const auto index = tensor_of_ids(rows);
    for (const auto& [name, tensor] : fields.fields()) {
      chosen.set(name, tensor.index_select(0, index));
    }
  }
  return chosen;
}

}  // namespace levin::detail
