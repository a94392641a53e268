#include <algorithm>
#include <array>
#include <bit>

#include <ATen/ops/zeros.h>

#include <levin/distributed/gradient_exchange.h>
#include <levin/support/autograd.h>

namespace levin::detail {
namespace {

// A float32 sum would round the weights. So each rank writes the bits of its
// float64 in a place of its own, in pieces that a float32 holds exactly.
using WeightPieces = std::array<uint16_t, 4>;

}  // namespace

GradientExchange::GradientExchange(Group group, const NamedTensors& parameters,
                                   int64_t bucket_bytes)
    : group_(std::move(group)) {
  auto buckets = Bucket::cut(parameters, bucket_bytes);
  std::ranges::stable_partition(buckets, &Bucket::is_frozen);
  if (buckets.empty() || buckets.back().is_frozen() ||
      !buckets.back().can_carry_notes()) {
    buckets.emplace_back(at::kFloat, /*is_frozen=*/false);
  }

  note_count_ = group_.size() * std::ssize(WeightPieces());
  for (Bucket& bucket : buckets) {
    note_count_ += 1 + std::ssize(bucket);
    const bool is_expected = !bucket.is_frozen();
    lanes_.push_back({.bucket = std::move(bucket), .is_expected = is_expected});
  }
  lanes_.back().bucket.make_room_for_notes(note_count_);
}

void GradientExchange::listen(double factor) {
  // The last bucket waits for the notes, so it needs no hooks.
  for (size_t i = 0; i + 1 < lanes_.size(); ++i) {
    Lane& lane = lanes_[i];
    lane.awaited = 0;
    lane.hooks.resize(lane.bucket.size());
    for (size_t slot = 0; slot < lane.bucket.size(); ++slot) {
      const at::Tensor& parameter = lane.bucket.parameter(slot);
      if (!lane.is_expected || !parameter.requires_grad()) {
        continue;
      }
      ++lane.awaited;
      if (lane.hooks[slot].use_count() == 0) {
        lane.hooks[slot] =
            on_gradient_ready(parameter, [this, &lane] { on_gradient(lane); });
      }
    }
  }
  factor_ = factor;
  is_listening_ = true;
}

void GradientExchange::on_gradient(Lane& lane) {
  const std::scoped_lock lock(mutex_);
  if (!is_listening_) {
    return;
  }
  --lane.awaited;
  while (next_ + 1 < lanes_.size() && lanes_[next_].awaited <= 0) {
    send_next(factor_);
  }
}

// The ranks' backward passes may have sent different numbers of buckets. This
// evens them out before a hook can make a collective call of its own.
void GradientExchange::stop_listening() {
  if (std::exchange(is_listening_, false)) {
    while (next_ + 1 < lanes_.size()) {
      send_next(factor_);
    }
  }
}

void GradientExchange::send_next(double factor) {
  Lane& lane = lanes_[next_++];
  if (lane.is_expected) {
    lane.bucket.pack(factor);
    lane.bucket.start_sum(*group_.collectives());
  }
}

at::Tensor GradientExchange::write_notes(double weight) const {
  auto notes = at::zeros({note_count_}, at::kFloat);
  float* next = notes.data_ptr<float>();
  for (int rank = 0; rank < group_.size(); ++rank) {
    const double known = rank == group_.rank() ? weight : 0;
    next = std::ranges::copy(std::bit_cast<WeightPieces>(known), next).out;
  }

  for (const Lane& lane : lanes_) {
    *next++ = lane.is_expected && lane.bucket.is_stale() ? 1 : 0;
    for (size_t slot = 0; slot < lane.bucket.size(); ++slot) {
      *next++ =
          weight > 0 && lane.bucket.parameter(slot).grad().defined() ? 1 : 0;
    }
  }
  return notes;
}

GradientExchange::Summary GradientExchange::read_notes(
    const at::Tensor& notes) const {
  Summary summary;
  const float* next = notes.const_data_ptr<float>();
  for (int rank = 0; rank < group_.size(); ++rank) {
    WeightPieces pieces;
    for (uint16_t& piece : pieces) {
      piece = static_cast<uint16_t>(*next++);
    }
    summary.weight += std::bit_cast<double>(pieces);
  }

  for (const Lane& lane : lanes_) {
    summary.is_stale.push_back(*next++ != 0);
    summary.present.emplace_back(next, next + lane.bucket.size());
    next += lane.bucket.size();
  }
  return summary;
}

double GradientExchange::finish(const GradientShare& share) {
  const double factor = share.weight > 0 ? share.factor : 0;
  while (next_ + 1 < lanes_.size()) {
    send_next(factor);
  }
  next_ = 0;

  Bucket& last = lanes_.back().bucket;
  last.pack(factor);
  last.notes().copy_(write_notes(share.weight));
  last.start_sum(*group_.collectives());
  for (Lane& lane : lanes_) {
    lane.bucket.wait();
  }
  const Summary summary = read_notes(last.notes().to(at::kFloat));

  for (size_t i = 0; i + 1 < lanes_.size(); ++i) {
    Lane& lane = lanes_[i];
    const bool is_needed = std::ranges::count(summary.present[i], true) > 0;
    if (is_needed && (!lane.is_expected || summary.is_stale[i])) {
      lane.bucket.pack(factor);
      lane.bucket.start_sum(*group_.collectives());
    }
    lane.is_expected = is_needed;
  }

  for (size_t i = 0; i < lanes_.size(); ++i) {
    lanes_[i].bucket.wait();
    lanes_[i].bucket.unpack(1 / summary.weight, summary.present[i]);
  }
  return summary.weight;
}

}  // namespace levin::detail
