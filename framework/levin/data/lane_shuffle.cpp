#include <algorithm>

#include <ATen/ceil_div.h>
#include <ATen/ops/randperm.h>

#include <levin/data/lane_shuffle.h>
#include <levin/support/random.h>

namespace levin::detail {
namespace {

/// More blocks mix better, and fewer make longer reads.
constexpr int64_t kBlocksInWindow = 512;
constexpr int64_t kFewestBlocksInLane = 2;

int64_t block_size_for(int64_t samples, int64_t lanes, int64_t window) {
  const int64_t blocks_in_lane =
      std::max(at::ceil_div(kBlocksInWindow, lanes), kFewestBlocksInLane);
  return std::max<int64_t>(std::min(window, samples / lanes) / blocks_in_lane,
                           1);
}

}  // namespace

LaneShuffle::LaneShuffle(int64_t samples, int64_t batch_size, int64_t window,
                         const Pass& pass)
    : samples_(samples),
      lanes_(batch_size),
      block_size_(block_size_for(samples, batch_size, window)),
      seed_(derive_seed(pass.seed, "shuffle", {pass.epoch})),
      block_order_(at::randperm(at::ceil_div(samples, block_size_),
                                make_generator(seed_), at::kLong)),
      slot_of_last_(samples == 0 ? 0 : block_order_.argmax().item<int64_t>()) {}

std::vector<Slice> LaneShuffle::runs(int64_t lane, Slice batches) const {
  const int64_t lacking = (block_order_.numel() * block_size_) - samples_;
  const int64_t end_of_last = ((slot_of_last_ + 1) * block_size_) - lacking;
  const auto* blocks = block_order_.const_data_ptr<int64_t>();

  // A position counts through the shuffled blocks, which the lanes divide.
  int64_t position = share_of(samples_, lane, lanes_).start + batches.start;
  const int64_t end = position + batches.length;

  std::vector<Slice> runs;
  while (position < end) {
    const int64_t padded = position + (position < end_of_last ? 0 : lacking);
    const int64_t within = padded % block_size_;
    const int64_t first = (blocks[padded / block_size_] * block_size_) + within;
    runs.push_back({.start = first,
                    .length = std::min({end - position, block_size_ - within,
                                        samples_ - first})});
    position += runs.back().length;
  }
  return runs;
}

at::Tensor LaneShuffle::places(int64_t lane, Slice batches) const {
  return at::randperm(
      batches.length,
      make_generator(derive_seed(seed_, "lane", {lane, batches.start})),
      at::kLong);
}

}  // namespace levin::detail
