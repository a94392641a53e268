#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/graph/capacity.h>
#include <levin/graph/collate.h>
#include <levin/support/text.h>

namespace levin {
namespace detail {
namespace {

/// The part's offsets, extended by pad graphs that split the spare rows evenly.
Ids padded_offsets(const GraphPart& part, int64_t rows, int64_t pad_graphs) {
  Ids offsets = part.offsets;
  const int64_t spare = rows - part.total();
  for (int64_t i = 0; i < pad_graphs; ++i) {
    const int64_t share = (spare / pad_graphs) + (i < spare % pad_graphs);
    offsets.push_back(offsets.back() + share);
  }
  return offsets;
}

/// The graph that each row belongs to.
at::Tensor assignment_of(const Ids& offsets) {
  auto assignment = at::empty({offsets.back()}, at::kLong);
  auto* graphs = assignment.mutable_data_ptr<int64_t>();
  for (size_t graph = 0; graph + 1 < offsets.size(); ++graph) {
    std::fill(graphs + offsets[graph], graphs + offsets[graph + 1], graph);
  }
  return assignment;
}

at::Tensor mask_of(int64_t real, int64_t rows) {
  auto mask = at::empty({rows}, at::kBool);
  bool* flags = mask.mutable_data_ptr<bool>();
  std::fill(std::fill_n(flags, real, true), flags + rows, false);
  return mask;
}

at::Tensor padded_rows(const at::Tensor& real, int64_t rows, double value) {
  const int64_t count = real.size(0);
  if (count == rows) {
    return real;
  }
  auto shape = real.sizes().vec();
  shape[0] = rows;
  auto all = real.new_empty(shape);
  all.narrow(0, 0, count).copy_(real);

  // One pad value serves all attributes of a level. If it is NaN or infinite,
  // integer attributes cannot hold it and are padded with 0.
  const bool has_value = real.is_floating_point() || std::isfinite(value);
  all.narrow(0, count, rows - count).fill_(has_value ? value : 0);
  return all;
}

bool is_split_mask(std::string_view name) {
  return name == "train_mask" || name == "val_mask" || name == "test_mask";
}

class Collation {
 public:
  Collation(const GraphStore& graphs, const Capacity* capacity,
            const FieldChoice& choice)
      : graphs_(graphs),
        options_(capacity != nullptr ? &capacity->options : nullptr),
        choice_(choice),
        graph_count_(options_ != nullptr ? options_->num_graphs : graphs.size) {
    for (size_t i = 0; i < graphs.parts.size(); ++i) {
      const GraphPart& part = graphs.parts[i];
      offsets_.push_back(padded_offsets(
          part, capacity != nullptr ? capacity->rows[i] : part.total(),
          graph_count_ - graphs.size));
    }
  }

  Batch run() {
    for (size_t i = 0; i < graphs_.parts.size(); ++i) {
      add_part(graphs_.parts[i], offsets_[i]);
    }
    add_graph_level();
    batch_.set_size(graphs_.size);
    return std::move(batch_);
  }

 private:
  void add(const std::string& name, at::Tensor tensor, Extent extent) {
    batch_.set(name, std::move(tensor));
    batch_.set_extent(name, std::move(extent));
  }

  static bool lists(const Names& names, const GraphPart& part,
                    const std::string& attribute) {
    return std::ranges::any_of(names, [&](const std::string& name) {
      return name == attribute || name == part.field(attribute);
    });
  }

  void add_part(const GraphPart& part, const Ids& offsets) {
    const int64_t rows = offsets.back();
    const Extent extent{.level = part.field(part.level()),
                        .real = part.total()};

    for (const auto& [name, tensor] : part.attributes.fields()) {
      if (lists(choice_.exclude_keys, part, name)) {
        continue;
      }
      add(part.field(name), padded_rows(tensor, rows, pad_value(part, name)),
          extent);
      if (lists(choice_.follow_batch, part, name)) {
        add(part.field(name + "_batch"), assignment_of(offsets), extent);
      }
    }

    if (part.is_edges) {
      add(part.field("edge_index"), edge_index_of(part, offsets),
          {.level = extent.level, .real = extent.real, .dimension = 1});
    } else {
      add(part.field("batch"), assignment_of(offsets), extent);
      add(part.field("ptr"), tensor_of_ids(offsets),
          {.level = "ptr", .real = graphs_.size + 1});
    }
    add(extent.level + "_mask", mask_of(part.total(), rows), extent);
  }

  double pad_value(const GraphPart& part, std::string_view name) const {
    if (options_ == nullptr || is_split_mask(name)) {
      return 0;
    }
    return part.is_edges ? options_->edge_pad_value : options_->node_pad_value;
  }

  at::Tensor edge_index_of(const GraphPart& part, const Ids& offsets) const {
    auto pairs = at::empty({2, offsets.back()}, at::kLong);
    for (size_t side = 0; side < 2; ++side) {
      const Ids& nodes = offsets_[part.end_parts[side]];
      auto* ends = pairs.mutable_data_ptr<int64_t>() + (side * offsets.back());

      for (int64_t graph = 0; graph < graphs_.size; ++graph) {
        for (auto edge = offsets[graph]; edge < offsets[graph + 1]; ++edge) {
          ends[edge] = nodes[graph] + part.ends[edge][side];
        }
      }
      // The edges of a pad graph are self-loops on its first node. If it has no
      // nodes, they use the first pad node of the batch.
      for (int64_t graph = graphs_.size; graph < graph_count_; ++graph) {
        const bool has_nodes = nodes[graph + 1] > nodes[graph];
        std::fill(ends + offsets[graph], ends + offsets[graph + 1],
                  nodes[has_nodes ? graph : graphs_.size]);
      }
    }
    return pairs;
  }

  void add_graph_level() {
    const Extent extent{.level = "graphs", .real = graphs_.size};
    for (const Batch* fields : {&graphs_.attributes, &graphs_.texts}) {
      for (const auto& [name, rows] : fields->fields()) {
        if (lists(choice_.exclude_keys, {}, name)) {
          continue;
        }
        add(name,
            fields == &graphs_.texts
                ? padded_texts(name, rows)
                : padded_rows(rows, graph_count_, graph_pad_value(name)),
            extent);
        if (lists(choice_.follow_batch, {}, name)) {
          add(name + "_batch", at::arange(graph_count_, at::kLong), extent);
        }
      }
    }
    add("graphs_mask", mask_of(graphs_.size, graph_count_), extent);
  }

  template <typename Value>
  const Value* pad_default(const std::string& name) const {
    if (options_ == nullptr || !options_->pad_graph_defaults.contains(name)) {
      return nullptr;
    }
    return std::get_if<Value>(&options_->pad_graph_defaults.at(name));
  }

  double graph_pad_value(const std::string& name) const {
    if (const auto* own = pad_default<int64_t>(name)) {
      return static_cast<double>(*own);
    }
    if (const auto* own = pad_default<double>(name)) {
      return *own;
    }
    return options_ == nullptr || is_split_mask(name)
               ? 0
               : options_->graph_pad_value;
  }

  at::Tensor padded_texts(const std::string& name,
                          const at::Tensor& real) const {
    const int64_t count = real.size(0);
    at::Tensor filler = count > 0 ? real[0] : at::empty({0}, at::kByte);
    if (const auto* own = pad_default<std::string>(name)) {
      filler = tensor_of_bytes(*own);
    }

    const int64_t width = std::max(real.size(1), filler.size(0));
    auto all = at::zeros({graph_count_, width}, at::kByte);
    all.slice(0, 0, count).slice(1, 0, real.size(1)).copy_(real);
    all.slice(0, count).slice(1, 0, filler.size(0)).copy_(filler);
    return all;
  }

  const GraphStore& graphs_;
  const FixedSizeOptions* options_;  // null without padding
  const FieldChoice& choice_;
  int64_t graph_count_;
  std::vector<Ids> offsets_;  // for each part, including the pad graphs
  Batch batch_;
};

}  // namespace

void FieldChoice::check(const GraphStore& store) const {
  Names known;
  for (const auto& field : store.fields()) {
    known.push_back(field.first);
  }

  for (const Names* names : {&follow_batch, &exclude_keys}) {
    for (const auto& name : *names) {
      if (std::ranges::none_of(known, [&](const std::string& field) {
            return field == name || path_of(field).back() == name;
          })) {
        throw Error(fmt::format(
            "{}: {}", names == &follow_batch ? "follow_batch" : "exclude_keys",
            no_such("attribute", name, known)));
      }
    }
  }
}

Batch batch_of(const GraphStore& graphs, const Capacity* capacity,
               const FieldChoice& choice) {
  return Collation(graphs, capacity, choice).run();
}

}  // namespace detail

Batch collate(const GraphDataset& graphs) {
  const auto& store = graphs.store();
  // A copy, so that writing to the batch cannot change the data set.
  const auto all = detail::ids_of(at::arange(store.size, at::kLong));
  return detail::batch_of(store.select(all), nullptr, {});
}

Batch collate(const GraphDataset& graphs, const FixedSizeOptions& options) {
  const auto& store = graphs.store();
  const detail::Capacity capacity(options, store);
  const auto totals = store.totals();

  if (const auto part = capacity.overflow(store, totals)) {
    throw Error("collate: the graphs have " +
                capacity.describe_overflow(store, *part, totals[*part]));
  }
  const bool needs_padding = totals != capacity.rows;
  if (store.size + (needs_padding ? 1 : 0) > options.num_graphs) {
    throw Error(fmt::format(
        "collate: there are {} graphs, but num_graphs is {}{}", store.size,
        options.num_graphs,
        needs_padding ? ", which includes a graph for the padding" : ""));
  }
  const auto all = detail::ids_of(at::arange(store.size, at::kLong));
  return detail::batch_of(store.select(all), &capacity, {});
}

Padding padding_of(const Batch& batch) {
  const auto share = [&](std::string_view mask) {
    double real = 0;
    double all = 0;
    for (const auto& [name, tensor] : batch.fields()) {
      if (const Extent* extent = batch.extent(name);
          extent != nullptr && detail::path_of(name).back() == mask) {
        real += static_cast<double>(extent->real);
        all += static_cast<double>(tensor.numel());
      }
    }
    return all == 0 ? 0 : 1 - (real / all);
  };
  return {.nodes = share("nodes_mask"),
          .edges = share("edges_mask"),
          .graphs = share("graphs_mask")};
}

}  // namespace levin
