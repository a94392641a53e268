#include <cmath>

#include <levin/models/onnx/call.h>

namespace levin::detail::onnx {
namespace {

using compile::Buffer;
using compile::Geometry;

Layout layout_from(const Each<Geometry>& geometries) {
  const Geometry& first = geometries.front();
  if (first.is_conjugated || first.is_negated) {
    throw Untranslatable{"on a conjugated or negated view"};
  }
  for (const Geometry& other : geometries) {
    if (other.sizes.size() != first.sizes.size()) {
      throw Untranslatable{"on a tensor whose rank depends on the batch size"};
    }
  }

  Layout layout{.type = first.type, .offset = Size::of([&](size_t i) {
                                      return geometries[i].offset;
                                    })};
  for (size_t dim = 0; dim < first.sizes.size(); ++dim) {
    const Size size =
        Size::of([&](size_t i) { return geometries[i].sizes[dim]; });
    layout.sizes.push_back(size);
    layout.strides.push_back(Size::of(
        [&](size_t i) { return size == 1 ? 0 : geometries[i].strides[dim]; }));
  }
  return layout;
}

Layout fixed_layout(const at::Tensor& tensor) {
  Each<Geometry> geometries;
  geometries.fill(Geometry::of(tensor));
  return layout_from(geometries);
}

}  // namespace

Recordings::Recordings(const Each<const compile::Tape*>& tapes, Graph& graph,
                       const NamedTensors& weights)
    : tapes_(tapes), graph_(graph), weights_(weights) {}

Layout Recordings::layout_of(const Each<compile::ValueId>& value) const {
  Each<Geometry> geometries;
  for (size_t i = 0; i < kRecordings; ++i) {
    geometries[i] = tape(i).values[value[i]].geometry;
  }
  return layout_from(geometries);
}

Memory& Recordings::memory_of(const Each<compile::ValueId>& value) {
  const compile::BufferId id = tape(0).values[value[0]].buffer;
  const Size bytes = Size::of([&](size_t i) {
    if (tape(i).values[value[i]].buffer != id) {
      throw Untranslatable{"on another tensor for each batch size"};
    }
    return static_cast<int64_t>(tape(i).buffers[id].bytes);
  });
  return memories_.try_emplace(id, graph_, bytes).first->second;
}

Wire Recordings::number(const Each<c10::IValue>& values) const {
  const auto is_first = [&](const c10::IValue& value) {
    return compile::is_same_argument(value, values.front());
  };
  const at::Scalar first = values.front().toScalar();
  if (std::ranges::all_of(values, is_first)) {
    return graph_.number(first, first.type());
  }

  return graph_.size(Size::of([&](size_t i) {
    const double value = values[i].toScalar().toDouble();
    if (value != std::floor(value) || std::abs(value) > 0x1p53) {
      throw Untranslatable{"with a fraction that depends on the batch size"};
    }
    return static_cast<int64_t>(value);
  }));
}

/// A weight that fills its storage keeps its name and shape in the file.
void Recordings::load_state(const Each<compile::ValueId>& value,
                            Memory& memory) {
  const compile::Value& first = tape(0).values[value[0]];
  const auto elements_in = [&](size_t i) {
    const Buffer& buffer = tape(i).buffers[first.buffer];
    const auto storage = buffer.storage ? buffer.storage->lock() : nullptr;
    if (!storage) {
      throw Untranslatable{
          "on a tensor that the module makes for each batch size"};
    }
    return Geometry::of_bytes(buffer.bytes)
        .over(c10::Storage(storage))
        .view(first.geometry.type);
  };

  const at::Tensor elements = elements_in(0);
  for (size_t i = 1; i < kRecordings; ++i) {
    if (!elements_in(i).is_alias_of(elements) &&
        !elements_in(i).equal(elements)) {
      throw Untranslatable{
          "on a tensor that the module makes for each batch size"};
    }
  }

  for (const auto& weight : weights_) {
    if (weight->has_storage() && weight->is_alias_of(elements) &&
        weight->is_non_overlapping_and_dense() &&
        weight->nbytes() == elements.nbytes()) {
      memory.write(fixed_layout(weight.value()),
                   graph_.constant(weight.value(), weight.key()));
      return;
    }
  }
  memory.write(fixed_layout(elements), graph_.constant(elements));
}

Wire Recordings::read(const Each<compile::ValueId>& value) {
  Memory& memory = memory_of(value);
  const compile::BufferId id = tape(0).values[value[0]].buffer;
  const Buffer::Kind kind = tape(0).buffers[id].kind;
  const Layout layout = layout_of(value);

  if (kind == Buffer::Kind::kConstant) {
    Each<c10::IValue> numbers;
    for (size_t i = 0; i < kRecordings; ++i) {
      numbers[i] = tape(i).buffers[id].constant.item();
    }
    const Wire scalar = graph_.cast(number(numbers), layout.type);
    return layout.sizes.empty() ? scalar : graph_.expand(scalar, layout.sizes);
  }

  if (kind == Buffer::Kind::kState && memory.is_blank()) {
    load_state(value, memory);
  }
  return memory.read(layout);
}

void Recordings::write(const Each<compile::ValueId>& value, const Wire& wire) {
  const Layout layout = layout_of(value);
  memory_of(value).write(layout, graph_.cast(wire, layout.type));
}

}  // namespace levin::detail::onnx
