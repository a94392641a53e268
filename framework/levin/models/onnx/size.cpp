#include <numeric>

#include <levin/models/onnx/size.h>

namespace levin::detail::onnx {

// Newton's divided differences.
std::optional<std::array<int64_t, 3>> Size::polynomial() const {
  const auto slope = [&](size_t i) {
    return (values_[i + 1] - values_[i]) /
           (kBatchSizes[i + 1] - kBatchSizes[i]);
  };
  const int64_t square =
      (slope(1) - slope(0)) / (kBatchSizes[2] - kBatchSizes[0]);
  const int64_t linear =
      slope(0) - (square * (kBatchSizes[0] + kBatchSizes[1]));

  const Size batch = of([](size_t i) { return kBatchSizes[i]; });
  const Size rest = *this - (batch * linear) - (batch * batch * square);
  if (!rest.is_fixed()) {
    return std::nullopt;
  }
  return std::array{rest.fixed(), linear, square};
}

Size product_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(1),
                         std::multiplies());
}

}  // namespace levin::detail::onnx
