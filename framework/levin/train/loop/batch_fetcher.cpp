#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/train/loop/batch_fetcher.h>

namespace levin::detail {
namespace {

[[noreturn]] void fail_empty(std::string_view role) {
  throw Error(fmt::format(
      "the {} loader is empty, expected at least one batch. It has no samples, "
      "or drop_last leaves out its only batch",
      role));
}

}  // namespace

PassLength measure_pass(const Loader& loader, const BatchCount& limit,
                        const Group& group, std::string_view role) {
  std::optional<int64_t> size = loader.size();
  if (group.size() > 1) {
    // If the ranks report different sizes, the size is treated as unknown.
    const auto own = static_cast<double>(size.value_or(-1));
    const auto extremes = tensor_of_numbers({own, -own});
    group.all_reduce(extremes, Reduction::kMax);
    size = value_of(extremes.sum()) == 0 ? size : std::nullopt;
  }
  if (size == 0 && !limit.is_zero()) {
    fail_empty(role);
  }
  return {.limit = limit.limit(size), .is_exact = size.has_value()};
}

BatchFetcher::BatchFetcher(const Loader& loader, const PassLength& length,
                           const FetchOptions& options, Pass pass,
                           std::string_view role)
    : group_(options.group),
      length_(length),
      role_(role),
      position_(pass.first_batch) {
  pass.seed = options.random.seed;
  pass.allow_shuffle = pass.allow_shuffle && options.allows_shuffle;
  pass.rank = group_.rank();
  pass.world_size = group_.size();
  next_ = loader.open(pass);
}

std::optional<Batch> BatchFetcher::next() {
  if (is_at_end()) {
    return std::nullopt;
  }

  std::optional<Batch> batch = next_ ? next_() : std::nullopt;
  if (!batch) {
    next_ = nullptr;  // a stream that has ended must not be asked again
  }
  if (!batch && length_.is_exact) {
    throw Error(fmt::format(
        "the {} loader ended after {} batches, but its size() is more", role_,
        position_));
  }

  if (!length_.is_exact && group_.size() > 1) {
    const auto ranks_with_data = at::scalar_tensor(batch ? 1 : 0, at::kLong);
    group_.all_reduce(ranks_with_data);
    if (!batch && ranks_with_data.item<int64_t>() > 0) {
      batch.emplace();
    }
  }

  if (!batch && position_ == 0) {
    fail_empty(role_);
  }
  ++position_;
  return batch;
}

}  // namespace levin::detail
