#include <algorithm>
#include <cmath>
#include <numeric>

#include <ATen/ops/randperm.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/data/random_split.h>
#include <levin/data/samples.h>
#include <levin/support/random.h>

namespace levin {

std::vector<at::Tensor> random_split(int64_t count,
                                     const std::vector<double>& fractions,
                                     uint64_t seed) {
  const double sum = std::accumulate(fractions.begin(), fractions.end(), 0.0);
  if (!(std::abs(sum - 1) < 1e-9) || std::ranges::min(fractions) < 0) {
    throw Error(
        fmt::format("random_split: expected fractions of at least 0 that sum "
                    "to 1, found [{}]",
                    fmt::join(fractions, ", ")));
  }

  const auto order = at::randperm(
      count, detail::make_generator(detail::derive_seed(seed, "split")),
      at::kLong);
  std::vector<at::Tensor> parts;
  double covered = 0;
  int64_t start = 0;
  for (const double fraction : fractions) {
    covered += fraction;
    const int64_t end =
        std::llround(covered / sum * static_cast<double>(count));
    parts.push_back(order.slice(0, start, end));
    start = end;
  }
  return parts;
}

std::vector<Batch> random_split(const Batch& fields,
                                const std::vector<double>& fractions,
                                uint64_t seed) {
  std::vector<Batch> parts;
  const int64_t count = detail::count_samples(fields, "random_split");
  for (const auto& indices : random_split(count, fractions, seed)) {
    parts.push_back(detail::gather_samples(fields, indices));
  }
  return parts;
}

}  // namespace levin
