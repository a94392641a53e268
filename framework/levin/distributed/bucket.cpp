#include <algorithm>
#include <ranges>
#include <utility>

#include <ATen/ScalarOps.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <c10/util/strides.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/distributed/bucket.h>

namespace levin::detail {

std::vector<Bucket> Bucket::partition(const NamedTensors& parameters,
                                      int64_t most_bytes) {
  std::vector<Bucket> buckets;
  const auto tensors = without_repeats(parameters).values();
  for (const at::Tensor& parameter : std::views::reverse(tensors)) {
    if (!parameter.is_floating_point() && !parameter.is_complex()) {
      continue;
    }
    // Buckets are at least float32, since a weighted sum would overflow float16
    // and lose too much precision in bfloat16.
    const auto type = c10::promoteTypes(parameter.scalar_type(), at::kFloat);
    const bool is_frozen = !parameter.requires_grad();

    const auto open = std::ranges::find_if(buckets, [&](const Bucket& bucket) {
      return bucket.options_.dtype() == type &&
             bucket.options_.device() == parameter.device() &&
             bucket.is_frozen_ == is_frozen &&
             std::cmp_less(bucket.length_ * c10::elementSize(type), most_bytes);
    });
    (open != buckets.end()
         ? *open
         : buckets.emplace_back(
               at::TensorOptions(parameter.device()).dtype(type), is_frozen))
        .add(parameter);
  }
  return buckets;
}

void Bucket::add(const at::Tensor& parameter) {
  // Optimizers want a gradient that is laid out like its parameter.
  slots_.push_back(
      {.parameter = parameter,
       .offset = length_,
       .sizes = c10::DimVector(parameter.sizes()),
       .strides = parameter.is_non_overlapping_and_dense()
                      ? c10::DimVector(parameter.strides())
                      : c10::contiguous_strides(parameter.sizes())});

  constexpr int64_t kAlignment = 16;  // elements, for vector instructions
  length_ += (parameter.numel() + kAlignment - 1) / kAlignment * kAlignment;
}

void Bucket::allocate() {
  if (flat_.defined()) {
    return;
  }
  flat_ = at::zeros({length_ + metadata_size_}, options_);
  for (Slot& slot : slots_) {
    slot.view = flat_.as_strided(slot.sizes, slot.strides, slot.offset);
  }
}

bool Bucket::can_carry_metadata() const {
  return options_.device().is_cpu() &&
         c10::isFloatingType(options_.dtype().toScalarType());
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

    if (!gradient.defined() || factor == 0) {
      slot.view.zero_();
    } else if (gradient.is_sparse() || gradient.dtype() != flat_.dtype()) {
      slot.view.copy_(gradient.to_dense()).mul_(factor);
    } else {
      at::mul_out(slot.view, gradient,
                  at::native::wrapped_scalar_tensor(factor));
    }
  }
}

bool Bucket::is_stale() const {
  return std::ranges::any_of(slots_, [](const Slot& slot) {
    const at::Tensor& gradient = slot.parameter.grad();
    return !gradient.is_same(slot.packed) ||
           (gradient.defined() && gradient._version() != slot.packed_version);
  });
}

void Bucket::start_sum(Collectives& collectives) {
  wait_ = collectives.all_reduce(flat_, Reduction::kSum);
}

void Bucket::wait() {
  if (const auto wait = std::exchange(wait_, nullptr)) {
    wait();
  }
}

void Bucket::unpack(double factor, const std::vector<bool>& present) {
  const c10::NoGradGuard no_grad;
  if (std::ranges::count(present, true) > 0) {
    flat_.mul_(factor);
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    Slot& slot = slots_[i];
    slot.packed.reset();
    slot.parameter.mutable_grad() =
        present[i] ? slot.view.to(slot.parameter.scalar_type()) : at::Tensor();
  }
}

}  // namespace levin::detail
