#include <numeric>
#include <ranges>

#include <ATen/ops/zeros.h>

#include <levin/models/onnx/memory.h>

namespace levin::detail::onnx {
namespace {

/// The dimensions along which the place in memory changes, outermost first.
Integers moving_dimensions(const Layout& layout) {
  Integers order;
  for (int64_t dim = 0; dim < std::ssize(layout.sizes); ++dim) {
    if (layout.strides[dim] != 0) {
      order.push_back(dim);
    }
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](int64_t dim) { return layout.strides[dim][0]; });
  return order;
}

Sizes picked(const Sizes& sizes, const Integers& positions) {
  Sizes chosen;
  for (const int64_t position : positions) {
    chosen.push_back(sizes[position]);
  }
  return chosen;
}

/// Whether it has each element of one stretch of memory once.
bool is_dense(const Layout& layout) {
  Size expected = 1;
  const Integers moving = moving_dimensions(layout);
  for (const int64_t dim : std::views::reverse(moving)) {
    if (layout.strides[dim] != expected) {
      return false;
    }
    expected = expected * layout.sizes[dim];
  }
  return expected == product_of(layout.sizes);
}

/// One past the last element.
Size end_of(const Layout& layout) {
  Size last = layout.offset;
  for (size_t dim = 0; dim < layout.sizes.size(); ++dim) {
    last = last + ((layout.sizes[dim] - 1) * layout.strides[dim]);
  }
  return last + 1;
}

bool contains(const Layout& outer, const Layout& inner) {
  return is_dense(outer) && outer.offset.is_at_most(inner.offset) &&
         end_of(inner).is_at_most(end_of(outer));
}

at::Tensor view_in_recording(const at::Tensor& flat, const Layout& layout,
                             size_t recording) {
  Integers sizes;
  Integers strides;
  for (size_t dim = 0; dim < layout.sizes.size(); ++dim) {
    sizes.push_back(layout.sizes[dim][recording]);
    strides.push_back(layout.strides[dim][recording]);
  }
  return flat.as_strided(sizes, strides, layout.offset[recording]);
}

bool overlap(const Layout& one, const Layout& other) {
  for (size_t i = 0; i < kRecordings; ++i) {
    const at::Tensor marks =
        at::zeros({std::max(end_of(one)[i], end_of(other)[i])}, at::kBool);
    view_in_recording(marks, one, i).fill_(true);
    if (view_in_recording(marks, other, i).any().item<bool>()) {
      return true;
    }
  }
  return false;
}

/// A value together with its sizes, so that needless reshapes can be left out.
struct Shaped {
  Wire wire;
  Sizes sizes;

  Shaped reshaped(Graph& graph, const Sizes& to) const {
    return {.wire = to == sizes ? wire : graph.reshape(wire, to), .sizes = to};
  }

  Shaped transposed(Graph& graph, const Integers& order) const {
    return {.wire = graph.transpose(wire, order),
            .sizes = picked(sizes, order)};
  }
};

/// Arranges a dense value so that its elements come in the order of memory.
Shaped in_memory_order(Graph& graph, const Layout& layout, const Wire& value) {
  const Integers moving = moving_dimensions(layout);

  // The dimensions of size 1 keep their places.
  Integers order(layout.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  for (auto next = moving.begin(); int64_t& dim : order) {
    if (layout.strides[dim] != 0) {
      dim = *next++;
    }
  }
  return Shaped{.wire = value, .sizes = layout.sizes}.transposed(graph, order);
}

/// The place of each element in memory, as an int64 tensor of the same sizes.
Wire positions_of(Graph& graph, const Layout& layout) {
  Wire positions = graph.size(layout.offset);
  for (const int64_t dim : moving_dimensions(layout)) {
    Sizes shape(layout.sizes.size() - dim, 1);
    shape.front() = layout.sizes[dim];

    const Wire steps =
        graph("Range", {graph.size(0),
                        graph.size(layout.sizes[dim] * layout.strides[dim]),
                        graph.size(layout.strides[dim])});
    positions = graph("Add", {positions, graph.reshape(steps, shape)});
  }
  return graph.expand(positions, layout.sizes);
}

/// One dimension of a grid that is laid over the memory, and the part of it
/// that a view takes.
struct GridAxis {
  Size size;
  Size start;
  Size length;
};

/// Most views are a box in a grid whose steps are the view's strides.
std::optional<std::vector<GridAxis>> find_grid(const Size& elements,
                                               const Layout& view) {
  std::vector<GridAxis> axes;
  Size outer = elements;
  for (const int64_t dim : moving_dimensions(view)) {
    const Size& stride = view.strides[dim];
    if (!Size(1).is_at_most(stride) || outer % stride != 0) {
      return std::nullopt;
    }
    axes.push_back({.size = outer / stride,
                    .start = view.offset % outer / stride,
                    .length = view.sizes[dim]});
    outer = stride;
  }
  if (outer != 1) {
    axes.push_back({.size = outer, .start = view.offset % outer, .length = 1});
  }

  const auto fits = [](const GridAxis& axis) {
    return (axis.start + axis.length).is_at_most(axis.size) &&
           axis.size.polynomial() && axis.start.polynomial();
  };
  return std::ranges::all_of(axes, fits) ? std::optional(axes) : std::nullopt;
}

Shaped cut_from_grid(Graph& graph, const Shaped& memory,
                     const std::vector<GridAxis>& axes, const Layout& view) {
  Sizes grid;
  for (const GridAxis& axis : axes) {
    grid.push_back(axis.size);
  }
  const Integers moving = moving_dimensions(view);
  const bool is_whole = std::ranges::all_of(
      axes, [](const GridAxis& axis) { return axis.length == axis.size; });
  if (is_whole && std::ranges::is_sorted(moving)) {
    return memory;
  }

  Shaped box = memory.reshaped(graph, grid);
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (axes[i].length != axes[i].size) {
      box.wire = graph.slice(box.wire, i, axes[i].start, axes[i].length);
      box.sizes[i] = axes[i].length;
    }
  }

  Integers order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order.begin(), order.begin() + std::ssize(moving), {},
                    [&](int64_t axis) { return moving[axis]; });
  return box.transposed(graph, order);
}

/// `source` is dense, and contains the view.
Wire view_of(Graph& graph, const Layout& source, const Wire& value,
             Layout view) {
  const Size elements = product_of(source.sizes);
  const Shaped memory = in_memory_order(graph, source, value);
  view.offset = view.offset - source.offset;

  const auto axes = find_grid(elements, view);
  if (!axes) {
    return graph("Gather", {memory.reshaped(graph, {elements}).wire,
                            positions_of(graph, view)});
  }

  Sizes unexpanded = view.sizes;
  for (size_t dim = 0; dim < unexpanded.size(); ++dim) {
    unexpanded[dim] = view.strides[dim] == 0 ? 1 : unexpanded[dim];
  }
  const Wire cut = cut_from_grid(graph, memory, *axes, view)
                       .reshaped(graph, unexpanded)
                       .wire;
  return unexpanded == view.sizes ? cut : graph.expand(cut, view.sizes);
}

bool is_empty(const Layout& layout) {
  return product_of(layout.sizes) == 0;
}

}  // namespace

Layout Layout::flat(at::ScalarType type, const Size& length) {
  return {.type = type, .sizes = {length}, .strides = {length == 1 ? 0 : 1}};
}

Size Memory::length_as(at::ScalarType type) const {
  return bytes_ / static_cast<int64_t>(c10::elementSize(type));
}

void Memory::write(const Layout& layout, const Wire& value) {
  if (is_empty(layout)) {
    return;
  }
  std::erase_if(writes_, [&](const Write& older) {
    return older.layout == layout ||
           (older.layout.type == layout.type && contains(layout, older.layout));
  });
  writes_.push_back({.layout = layout, .value = value});
}

Wire Memory::read(const Layout& layout) {
  if (is_empty(layout)) {
    return graph_.expand(graph_.number(0, layout.type), layout.sizes);
  }
  if (is_blank()) {
    throw Untranslatable{"on a tensor that no recorded operation has written"};
  }
  if (std::ranges::any_of(writes_, [&](const Write& write) {
        return write.layout.type != layout.type;
      })) {
    throw Untranslatable{"on a view of a tensor as another type"};
  }

  for (const Write& write : std::views::reverse(writes_)) {
    if (write.layout == layout) {
      return write.value;
    }
    if (contains(write.layout, layout)) {
      return view_of(graph_, write.layout, write.value, layout);
    }
    if (overlap(write.layout, layout)) {
      break;
    }
  }

  join_writes(layout.type);
  return view_of(graph_, writes_.front().layout, writes_.front().value, layout);
}

/// Replaces the writes by one of the whole storage.
void Memory::join_writes(at::ScalarType type) {
  const Size length = length_as(type);
  const Layout whole = Layout::flat(type, length);

  Wire flat = graph_.expand(graph_.number(0, type), {length});
  for (const auto& [layout, value] : writes_) {
    const Sizes row = {product_of(layout.sizes)};
    flat =
        contains(layout, whole)
            ? view_of(graph_, layout, value, whole)
            : graph_("ScatterElements",
                     {flat, graph_.reshape(positions_of(graph_, layout), row),
                      graph_.reshape(value, row)});
  }
  writes_ = {{.layout = whole, .value = flat}};
}

}  // namespace levin::detail::onnx
