#include <algorithm>
#include <numeric>

#include <levin/compile/plan/access.h>

namespace levin::detail::compile {

Access Access::of(const Value& value, const Geometry& target) {
  const Geometry& own = value.geometry;
  std::vector<int64_t> order(target.sizes.size());
  std::iota(order.rbegin(), order.rend(), 0);
  std::ranges::stable_sort(order, {},
                           [&](int64_t i) { return target.strides[i]; });

  std::vector<Walk::Axis> axes;
  for (const int64_t dimension : order) {
    const int64_t size = target.sizes[dimension];
    if (size == 1) {
      continue;
    }
    const int64_t same =
        dimension + std::ssize(own.sizes) - std::ssize(target.sizes);
    const int64_t stride =
        same < 0 || own.sizes[same] == 1 ? 0 : own.strides[same];
    if (!axes.empty() && axes.back().size * axes.back().stride == stride) {
      axes.back().size *= size;
    } else {
      axes.push_back({size, stride});
    }
  }
  if (axes.empty()) {
    axes.push_back({.size = 1, .stride = 1});
  }
  return {.buffer = value.buffer,
          .offset = own.offset_in_bytes(),
          .walk = {.axes = axes, .is_boolean = own.type == at::kBool}};
}

std::vector<Value> tensors_in(const Expression& expression) {
  std::vector<Value> tensors;
  if (const auto* value = std::get_if<Value>(&expression.head)) {
    tensors.push_back(*value);
  }
  for (const Expression& input : expression.inputs) {
    std::ranges::move(tensors_in(input), std::back_inserter(tensors));
  }
  return tensors;
}

Access write_of(const Assignment& assignment) {
  return Access::of(assignment.target, assignment.target.geometry);
}

std::vector<Access> reads_of(const Assignment& assignment) {
  std::vector<Access> reads;
  for (const Value& value : tensors_in(assignment.value)) {
    reads.push_back(Access::of(value, assignment.target.geometry));
  }
  return reads;
}

bool clash(const Access& one, const Access& other) {
  return one.buffer == other.buffer && one != other;
}

}  // namespace levin::detail::compile
