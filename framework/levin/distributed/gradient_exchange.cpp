#include <algorithm>
#include <array>
#include <bit>

#include <ATen/ops/zeros.h>

#include <levin/core/tensors.h>
#include <levin/distributed/gradient_exchange.h>
#include <levin/support/autograd.h>

namespace levin::detail {
namespace {

// Summing the ranks' weights in float32 would round them. So each rank writes
// the bits of its float64 weight into its own part of the metadata, as 16-bit
// pieces that a float32 holds exactly.
using WeightPieces = std::array<uint16_t, 4>;

}  // namespace

GradientExchange::GradientExchange(Group group, const NamedTensors& parameters,
                                   const SyncOptions& options)
    : group_(std::move(group)) {
  auto buckets = Bucket::partition(parameters, options, group_);
  std::ranges::stable_partition(buckets, &Bucket::is_frozen);
  if (buckets.empty() || buckets.back().is_frozen() ||
      !buckets.back().can_carry_metadata()) {
    buckets.emplace_back(Bucket::Kind{.type = at::kFloat}, group_);
  }

  metadata_size_ = 1 + (group_.size() * std::ssize(WeightPieces()));
  for (Bucket& bucket : buckets) {
    metadata_size_ += 1 + std::ssize(bucket);
    const bool is_expected = !bucket.is_frozen();
    states_.push_back(
        {.bucket = std::move(bucket), .is_expected = is_expected});
  }
  states_.back().bucket.reserve_metadata(metadata_size_);

  for (const auto& parameter : without_repeats(parameters)) {
    const at::Tensor piece = options.piece_of(parameter.value()).stand_in;
    const at::Tensor& holder = piece.defined() ? piece : parameter.value();
    (piece.defined() ? scattered_.pieces : scattered_.wholes)
        .insert(parameter.key(), holder);
    scattered_.all.insert(parameter.key(), holder);
  }
}

void GradientExchange::listen(double factor) {
  // The last bucket needs no hooks, because it is sent only in finish(), once
  // the metadata is known.
  for (size_t i = 0; i + 1 < states_.size(); ++i) {
    BucketState& state = states_[i];
    state.pending_gradients = 0;
    state.hooks.resize(state.bucket.size());
    for (size_t slot = 0; slot < state.bucket.size(); ++slot) {
      const at::Tensor& parameter = state.bucket.parameter(slot);
      if (!state.is_expected || !parameter.requires_grad()) {
        continue;
      }
      ++state.pending_gradients;
      if (state.hooks[slot].use_count() == 0) {
        state.hooks[slot] = on_gradient_ready(
            parameter, [this, &state] { on_gradient(state); });
      }
    }
  }
  factor_ = factor;
  is_listening_ = true;
}

void GradientExchange::on_gradient(BucketState& state) {
  const std::scoped_lock lock(mutex_);
  if (!is_listening_) {
    return;
  }
  --state.pending_gradients;
  while (next_ + 1 < states_.size() && states_[next_].pending_gradients <= 0) {
    send_next(factor_);
  }
}

// The ranks' backward passes may have sent different numbers of buckets.
// Sending the rest now, all but the last, puts the ranks in step again before a
// user's hook can make a collective call of its own.
void GradientExchange::stop_listening() {
  if (std::exchange(is_listening_, false)) {
    while (next_ + 1 < states_.size()) {
      send_next(factor_);
    }
  }
}

void GradientExchange::send_next(double factor) {
  BucketState& state = states_[next_++];
  if (state.is_expected) {
    state.bucket.pack(factor);
    state.bucket.start_sum();
  }
}

at::Tensor GradientExchange::write_metadata(const GradientShare& share) const {
  auto metadata = at::zeros({metadata_size_}, at::kFloat);
  float* next = metadata.data_ptr<float>();
  *next++ = share.is_watched ? 1 : 0;
  for (int rank = 0; rank < group_.size(); ++rank) {
    const double known = rank == group_.rank() ? share.weight : 0;
    next = std::ranges::copy(std::bit_cast<WeightPieces>(known), next).out;
  }

  for (const BucketState& state : states_) {
    *next++ = state.is_expected && state.bucket.is_stale() ? 1 : 0;
    for (size_t slot = 0; slot < state.bucket.size(); ++slot) {
      *next++ =
          share.factor > 0 && state.bucket.parameter(slot).grad().defined() ? 1
                                                                            : 0;
    }
  }
  return metadata;
}

GradientExchange::Summary GradientExchange::read_metadata(
    const at::Tensor& metadata) const {
  Summary summary;
  const float* next = metadata.const_data_ptr<float>();
  summary.is_watched = *next++ != 0;
  for (int rank = 0; rank < group_.size(); ++rank) {
    WeightPieces pieces;
    for (uint16_t& piece : pieces) {
      piece = static_cast<uint16_t>(*next++);
    }
    summary.weight += std::bit_cast<double>(pieces);
  }

  for (const BucketState& state : states_) {
    summary.is_stale.push_back(*next++ != 0);
    std::vector<bool>& present = summary.present.emplace_back();
    for (size_t slot = 0; slot < state.bucket.size(); ++slot) {
      present.push_back(*next++ != 0 && summary.weight > 0);
    }
  }
  return summary;
}

void GradientExchange::finish(const GradientShare& share) {
  const double factor = share.factor;
  while (next_ + 1 < states_.size()) {
    send_next(factor);
  }
  next_ = 0;

  Bucket& last = states_.back().bucket;
  last.pack(factor);
  last.metadata().copy_(write_metadata(share));
  last.start_sum();
  for (BucketState& state : states_) {
    state.bucket.wait();
  }
  const Summary summary = read_metadata(last.metadata().to(at::kFloat));

  for (size_t i = 0; i + 1 < states_.size(); ++i) {
    BucketState& state = states_[i];
    const bool is_needed = std::ranges::count(summary.present[i], true) > 0;
    if (is_needed && (!state.is_expected || summary.is_stale[i])) {
      state.bucket.pack(factor);
      state.bucket.start_sum();
    }
    state.is_expected = is_needed;
  }

  for (size_t i = 0; i < states_.size(); ++i) {
    states_[i].bucket.wait();
    states_[i].bucket.unpack(1 / summary.weight, summary.present[i],
                             summary.is_watched);
  }
  is_scattered_ = !summary.is_watched && !scattered_.pieces.is_empty();
}

}  // namespace levin::detail
