#include <algorithm>
#include <ranges>
#include <utility>

#include <ATen/ScalarOps.h>
#include <ATen/ceil_div.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/strides.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/distributed/bucket.h>
#include <levin/distributed/pieces.h>

namespace levin::detail {

namespace {

/// At least float32, since a weighted sum would overflow float16 and lose too
/// much precision in bfloat16.
at::ScalarType exact_type(const at::Tensor& parameter) {
  return c10::promoteTypes(parameter.scalar_type(), at::kFloat);
}

void write_scaled(const at::Tensor& from, double factor, at::Tensor into) {
  if (factor == 0) {
    into.zero_();
  } else if (from.dtype() != into.dtype() &&
             from.itemsize() <= into.itemsize()) {
    into.copy_(from).mul_(factor);
  } else {
    at::mul_out(into, from, at::native::wrapped_scalar_tensor(factor));
  }
}

}  // namespace

std::vector<Bucket> Bucket::partition(const NamedTensors& parameters,
                                      const SyncOptions& options,
                                      const Group& group) {
  std::vector<Bucket> buckets;
  const auto tensors = without_repeats(parameters).values();
  for (const at::Tensor& parameter : std::views::reverse(tensors)) {
    if (!parameter.is_floating_point() && !parameter.is_complex()) {
      continue;
    }
    const Piece piece = options.piece_of(parameter);
    const at::ScalarType type = exact_type(parameter);
    const Kind kind{
        .type = options.compresses && type == at::kFloat ? at::kBFloat16 : type,
        .device = parameter.device(),
        .is_frozen = !parameter.requires_grad(),
        .is_scattered = piece.stand_in.defined()};

    const auto open = std::ranges::find_if(buckets, [&](const Bucket& bucket) {
      return bucket.kind_ == kind &&
             std::cmp_less(
                 bucket.rows() * bucket.length_ * c10::elementSize(kind.type),
                 options.bucket_bytes);
    });
    (open != buckets.end() ? *open : buckets.emplace_back(kind, group))
        .add(parameter, piece);
  }
  return buckets;
}

void Bucket::add(const at::Tensor& parameter, const Piece& piece) {
  // Optimizers want a gradient that is laid out like its parameter.
  const at::Tensor& layout = piece.layout.defined() ? piece.layout : parameter;
  slots_.push_back(
      {.parameter = parameter,
       .piece = piece.stand_in,
       .offset = length_,
       .sizes = c10::DimVector(parameter.sizes()),
       .strides = layout.is_non_overlapping_and_dense()
                      ? c10::DimVector(layout.strides())
                      : c10::contiguous_strides(parameter.sizes())});

  constexpr int64_t kAlignment = 16;  // elements, for vector instructions
  length_ += at::round_up(
      piece_length(parameter.numel(), static_cast<int>(rows())), kAlignment);
}

void Bucket::allocate() {
  if (flat_.defined()) {
    return;
  }
  flat_ = at::zeros({(rows() * length_) + metadata_size_},
                    at::device(kind_.device).dtype(kind_.type));
  for (Slot& slot : slots_) {
    slot.view =
        kind_.is_scattered
            ? table()[group_.rank()].narrow(0, slot.offset, slot.piece.numel())
            : flat_.as_strided(slot.sizes, slot.strides, slot.offset);
  }
}

bool Bucket::can_carry_metadata() const {
  return kind_.device.is_cpu() && !kind_.is_scattered &&
         (kind_.type == at::kFloat || kind_.type == at::kDouble);
}

void Bucket::reserve_metadata(int64_t count) {
  metadata_size_ = count;
}

at::Tensor Bucket::metadata() {
  allocate();
  return flat_.narrow(0, length_, metadata_size_);
}

void Bucket::pack(double factor) {
  const c10::NoGradGuard no_grad;
  allocate();
  for (Slot& slot : slots_) {
    if (!slot.parameter.sizes().equals(slot.sizes)) {
      throw Error(fmt::format(
          "a parameter of the shape {} is now {}. On several ranks, a "
          "parameter must keep its shape during a fit",
          c10::str(at::IntArrayRef(slot.sizes)), describe(slot.parameter)));
    }
    at::Tensor& gradient = slot.parameter.mutable_grad();
    if (gradient.defined() && gradient.is_same(slot.view)) {
      gradient = gradient.clone();  // the sum is about to overwrite it
    }
    slot.packed = gradient;
    slot.packed_version = gradient.defined() ? gradient._version() : 0;
    pack(slot, gradient, gradient.defined() ? factor : 0);
  }
}

void Bucket::pack(const Slot& slot, const at::Tensor& gradient,
                  double factor) const {
  const at::Tensor dense = factor == 0 ? slot.parameter : gradient.to_dense();
  if (!kind_.is_scattered) {
    write_scaled(dense, factor, slot.view);
    return;
  }
  const at::Tensor as_cut = with_strides(dense, slot.strides);
  for (const TableBlock& block : table_blocks(as_cut, table(), slot.offset)) {
    write_scaled(block.of_whole, factor, block.of_table);
  }
}

bool Bucket::is_stale() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) {
    const at::Tensor& gradient = slot.parameter.grad();
    return !gradient.is_same(slot.packed) ||
           (gradient.defined() && gradient._version() != slot.packed_version);
  });
}

void Bucket::start_sum() {
  Collectives& collectives = *group_.collectives();
  wait_ = kind_.is_scattered ? collectives.reduce_scatter(table())
                             : collectives.all_reduce(flat_, Reduction::kSum);
}

void Bucket::wait() {
  if (const auto wait = std::exchange(wait_, nullptr)) {
    wait();
  }
}

at::Tensor Bucket::whole_gradient(const Slot& slot) const {
  at::Tensor whole =
      at::empty_strided(slot.sizes, slot.strides, flat_.options());
  for (const TableBlock& block : table_blocks(whole, table(), slot.offset)) {
    block.of_whole.copy_(block.of_table);
  }
  return whole;
}

void Bucket::unpack(double factor, const std::vector<bool>& present,
                    bool wants_whole) {
  const c10::NoGradGuard no_grad;
  const bool is_gathered = kind_.is_scattered && wants_whole;
  const bool is_compressed = kind_.type == at::kBFloat16;
  if (std::ranges::count(present, true) > 0) {
    if (!is_compressed) {
      table()[kind_.is_scattered ? group_.rank() : 0].mul_(factor);
    }
    if (is_gathered) {
      group_.collectives()->all_gather_rows(table())();
    }
  }

  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.packed.reset();
    slot.parameter.mutable_grad().reset();
    if (kind_.is_scattered) {
      slot.piece.mutable_grad().reset();
    }
    if (present[i]) {
      const at::Tensor sum = is_gathered ? whole_gradient(slot) : slot.view;
      const at::Tensor& holder =
          kind_.is_scattered && !wants_whole ? slot.piece : slot.parameter;
      holder.mutable_grad() =
          (is_compressed ? sum.to(at::kFloat).mul_(factor) : sum)
              .to(slot.parameter.scalar_type());
    }
  }
}

}  // namespace levin::detail
