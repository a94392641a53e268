// Operations that copy elements to other places. Views need no translation.
#include <numeric>

#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

Wire joined_along(const Call& call, bool adds_axis) {
  Graph& graph = call.graph;
  const int64_t axis = call["dim"].axis(std::ssize(call.sizes()));

  std::vector<Wire> parts;
  for (const Call::Argument& part : call["tensors"].elements()) {
    if (adds_axis) {
      parts.push_back(
          graph("Unsqueeze", {part.wire(call.type()), graph.integers({axis})}));
    } else if (part.sizes() != Sizes{0}) {  // cat passes over empty vectors
      parts.push_back(part.wire(call.type()));
    }
  }
  if (parts.empty()) {
    return graph.expand(call.number(0), call.sizes());
  }
  return graph("Concat", parts, {{"axis", axis}});
}

Wire repeat(const Call& call) {
  const Sizes repeats = call["repeats"].size_list();
  Sizes sizes = call.at(0).sizes();
  sizes.insert(sizes.begin(), repeats.size() - sizes.size(), 1);
  return call.graph("Tile", {call.graph.reshape(call.at(0).wire(), sizes),
                             call.graph.sizes(repeats)});
}

Wire flip(const Call& call) {
  Graph& graph = call.graph;
  const Integers axes = call["dims"].integers();
  const auto for_each_axis = [&](int64_t value) {
    return graph.integers(Integers(axes.size(), value));
  };
  return graph("Slice", {call.at(0).wire(), for_each_axis(-1),
                         for_each_axis(std::numeric_limits<int64_t>::min()),
                         graph.integers(axes), for_each_axis(-1)});
}

Wire roll(const Call& call) {
  Graph& graph = call.graph;
  const Integers shifts = call["shifts"].integers();
  const Integers axes = call["dims"].integers();
  if (axes.empty()) {
    throw Untranslatable{"without a dimension"};
  }

  Wire x = call.at(0).wire();
  for (size_t i = 0; i < axes.size(); ++i) {
    const Sizes sizes = call.sizes();
    const int64_t axis = c10::maybe_wrap_dim(axes[i], std::ssize(sizes));
    const int64_t length = sizes[axis].fixed();
    const int64_t shift = ((shifts[i] % length) + length) % length;
    x = graph("Concat",
              {graph.slice(x, axis, length - shift, shift),
               graph.slice(x, axis, 0, length - shift)},
              {{"axis", axis}});
  }
  return x;
}

Translation triangle(int64_t upper) {
  return [upper](const Call& call) {
    const at::ScalarType type =
        at::isFloatingType(call.type()) ? call.type() : at::kLong;
    return call.graph("Trilu", {call.at(0).wire(type), call["diagonal"].wire()},
                      {{"upper", upper}});
  };
}

/// The dimensions that have an index come first, and then the others.
Integers indexed_first(const Integers& indexed, int64_t rank) {
  Integers order(rank);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t axis) {
    return std::ranges::count(indexed, axis) > 0;
  });
  return order;
}

Wire advanced_index(const Call& call) {
  Graph& graph = call.graph;
  Integers axes;
  std::vector<Wire> indices;
  for (int64_t axis = 0; const auto& index : call["indices"].elements()) {
    if (index.is_tensor()) {
      axes.push_back(axis);
      indices.push_back(index.wire(at::kLong));
    }
    ++axis;
  }
  if (axes.size() == 1) {
    return graph("Gather", {call.at(0).wire(), indices.front()},
                 {{"axis", axes.front()}});
  }

  // As in NumPy, the indices' dimensions stay in place if they are neighbours,
  // and else come first.
  const Sizes result = call.sizes();
  const int64_t rank = call.at(0).rank();
  const int64_t index_rank = std::ssize(result) - rank + std::ssize(axes);
  const int64_t place =
      axes.back() - axes.front() + 1 == std::ssize(axes) ? axes.front() : 0;

  const Sizes shape(result.begin() + place,
                    result.begin() + place + index_rank);
  for (Wire& index : indices) {
    index =
        graph("Unsqueeze", {graph.expand(index, shape), graph.integers({-1})});
  }
  const Wire gathered =
      graph("GatherND",
            {graph.transpose(call.at(0).wire(), indexed_first(axes, rank)),
             graph("Concat", indices, {{"axis", -1}})});

  Integers order(result.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + index_rank,
              order.begin() + index_rank + place);
  return graph.transpose(gathered, order);
}

Wire scattered(const Call& call, const std::string& reduction) {
  Graph& graph = call.graph;
  const Sizes sizes = call["index"].sizes();
  if (call["reduce"].is_given() ||
      (call["src"].is_given() && call["src"].sizes() != sizes)) {
    throw Untranslatable{"with a reduction, or with more values than indices"};
  }

  const Wire values =
      call["src"].is_given()
          ? call["src"].wire()
          : graph.expand(call["value"].wire(call.type()), sizes);
  return graph("ScatterElements",
               {call.at(0).wire(), call["index"].wire(), values},
               {{"axis", call["dim"].integer()}, {"reduction", reduction}});
}

Wire added_at_indices(const Call& call) {
  Graph& graph = call.graph;
  const Sizes sizes = call["source"].sizes();
  const int64_t axis = call["dim"].axis(std::ssize(sizes));
  Sizes column(sizes.size(), 1);
  column.at(axis) = sizes.at(axis);

  const Wire index =
      graph.expand(graph.reshape(call["index"].wire(), column), sizes);
  const Wire values =
      graph("Mul", {call["source"].wire(), call["alpha"].wire(call.type())});
  return graph("ScatterElements", {call.at(0).wire(), index, values},
               {{"axis", axis}, {"reduction", "add"}});
}

/// PyTorch lists the two widths of the last dimension first.
Wire padded(const Call& call, const std::string& mode) {
  const Sizes widths = call.at(1).size_list();
  const size_t rank = call.sizes().size();
  Sizes pads(2 * rank);
  for (size_t i = 0; i < widths.size(); ++i) {
    pads[(i % 2 * rank) + rank - 1 - (i / 2)] = widths[i];
  }

  const Wire value =
      call["value"].is_given() ? call["value"].wire(call.type()) : Wire();
  return call.graph("Pad", {call.at(0).wire(), call.graph.sizes(pads), value},
                    {{"mode", mode}});
}

Translation padding(const char* mode) {
  return [mode](const Call& call) { return padded(call, mode); };
}

}  // namespace

Translations indexing_translations() {
  return {
      {"cat", [](const Call& call) { return joined_along(call, false); }},
      {"stack", [](const Call& call) { return joined_along(call, true); }},
      {"repeat", repeat},
      {"flip", flip},
      {"roll", roll},
      {"triu", triangle(1)},
      {"tril", triangle(0)},
      {"index", advanced_index},
      {"_unsafe_index", advanced_index},
      {"embedding",
       [](const Call& call) {
         return call.graph("Gather",
                           {call["weight"].wire(), call["indices"].wire()});
       }},
      {"index_select",
       [](const Call& call) {
         const Wire index = call.graph.reshape(
             call["index"].wire(), {product_of(call["index"].sizes())});
         return call.graph("Gather", {call.at(0).wire(), index},
                           {{"axis", call["dim"].integer()}});
       }},
      {"gather",
       [](const Call& call) {
         return call.graph("GatherElements",
                           {call.at(0).wire(), call["index"].wire()},
                           {{"axis", call["dim"].integer()}});
       }},
      {"scatter", [](const Call& call) { return scattered(call, "none"); }},
      {"scatter_add", [](const Call& call) { return scattered(call, "add"); }},
      {"index_add", added_at_indices},
      {"constant_pad_nd", padding("constant")},
      {"reflection_pad1d", padding("reflect")},
      {"reflection_pad2d", padding("reflect")},
      {"reflection_pad3d", padding("reflect")},
      {"replication_pad1d", padding("edge")},
      {"replication_pad2d", padding("edge")},
      {"replication_pad3d", padding("edge")}};
}

}  // namespace levin::detail::onnx
