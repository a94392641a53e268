#include <algorithm>
#include <cmath>
#include <numeric>

#include <ATen/ops/randperm.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/random.h>
#include <levin/core/tensors.h>
#include <levin/data/sampler.h>
#include <levin/data/tensor_loader.h>

namespace levin {
namespace {

int64_t common_length(const Batch& data, std::string_view caller) {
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

Batch gather(const Batch& data, const at::Tensor& indices) {
  Batch batch;
  for (const auto& [name, tensor] : data.fields()) {
    batch.set(name,
              tensor.index_select(
                  0, tensor.is_cpu() ? indices : indices.to(tensor.device())));
  }
  return batch;
}

}  // namespace

TensorLoader::TensorLoader(Batch fields, LoaderOptions options)
    : fields_(std::move(fields)),
      options_(options),
      samples_(common_length(fields_, "TensorLoader")),
      batch_count_(detail::count_batches(samples_, options)) {
  // Gathering from strided rows is many times slower, so pay for it once.
  for (const auto& [name, tensor] : fields_.fields()) {
    fields_.set(name, tensor.contiguous());
  }
}

NextBatch TensorLoader::open(const Pass& pass) const {
  return [this, sampler = detail::Sampler(samples_, options_, pass),
          next = pass.first_batch]() mutable -> std::optional<Batch> {
    if (next >= sampler.batch_count()) {
      return std::nullopt;
    }
    return gather(fields_, sampler.indices(next++));
  };
}

std::optional<int64_t> TensorLoader::size() const {
  return batch_count_;
}

std::optional<int64_t> TensorLoader::batch_size() const {
  return options_.batch_size;
}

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
  const int64_t count = common_length(fields, "random_split");
  for (const auto& indices : random_split(count, fractions, seed)) {
    parts.push_back(gather(fields, indices));
  }
  return parts;
}

}  // namespace levin
