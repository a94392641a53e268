#include <deque>
#include <map>

#include <ATen/DeviceAccelerator.h>
#include <ATen/ops/empty_like.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <levin/runtime/upload.h>

namespace levin::detail {
namespace {

// A smaller copy takes less time than the calls that order two streams.
constexpr size_t kBytesWorthAStream = size_t{1} << 20;

/// LibTorch's allocator keeps freed memory for the stream that it was made on,
/// so a new stream for each copy would hoard memory.
c10::Stream copy_stream(at::Device device) {
  thread_local std::map<c10::DeviceIndex, c10::Stream> streams;
  if (!streams.contains(device.index())) {
    const c10::impl::VirtualGuardImpl backend(device.type());
    streams.emplace(device.index(), backend.getStreamFromGlobalPool(device));
  }
  return streams.at(device.index());
}

at::Tensor copy_beside_compute(const at::Tensor& pinned, at::Device device) {
  const c10::Stream compute = at::accelerator::getCurrentStream(device.index());
  const c10::Stream stream = copy_stream(compute.device());
  const c10::StreamGuard current(stream);
  at::Tensor copy = pinned.to(device, /*non_blocking=*/true);

  c10::Event arrival(device.type());
  arrival.record(stream);
  arrival.block(compute);
  // Without this, the next copy could reuse memory that a step still reads.
  copy.record_stream(compute);
  return copy;
}

/// A boolean tensor on a device, and what it was made from.
struct UploadedMask {
  c10::weak_intrusive_ptr<c10::StorageImpl> storage;
  c10::VariableVersion version;
  at::Tensor original;

  bool is(const at::Tensor& mask) const {
    return storage._unsafe_get_target() ==
               mask.storage().unsafeGetStorageImpl() &&
           version.current_version() == 0 && mask.storage_offset() == 0 &&
           mask.sizes() == original.sizes() &&
           mask.strides() == original.strides();
  }
};

thread_local std::deque<UploadedMask> uploaded_masks;

void remember_mask(const at::Tensor& original, const at::Tensor& copy) {
  constexpr size_t kMostMasks = 64;
  std::erase_if(uploaded_masks,
                [](const UploadedMask& old) { return old.storage.expired(); });
  if (uploaded_masks.size() == kMostMasks) {
    uploaded_masks.pop_front();
  }
  uploaded_masks.push_back(
      {.storage = copy.storage().getWeakStorageImpl(),
       .version = copy.unsafeGetTensorImpl()->version_counter(),
       .original = original.clone()});
}

}  // namespace

at::Tensor mask_on_host(const at::Tensor& mask) {
  for (const UploadedMask& uploaded : uploaded_masks) {
    if (uploaded.is(mask)) {
      return uploaded.original;
    }
  }
  return mask.cpu();
}

at::Tensor upload(const at::Tensor& tensor, at::Device device) {
  if (tensor.device() == device) {
    return tensor;
  }
  if (!tensor.is_cpu() || !at::accelerator::isAccelerator(device.type()) ||
      tensor.layout() != at::kStrided || tensor.requires_grad()) {
    return tensor.to(device);
  }

  // Memory that is pinned already is copied too. Its owner may refill it for
  // the next batch before the device has read it.
  const at::Tensor pinned =
      at::empty_like(tensor, at::TensorOptions().pinned_memory(true))
          .copy_(tensor);
  at::Tensor copy = pinned.nbytes() < kBytesWorthAStream
                        ? pinned.to(device, /*non_blocking=*/true)
                        : copy_beside_compute(pinned, device);
  if (copy.scalar_type() == at::kBool && !copy.is_inference()) {
    remember_mask(tensor, copy);
  }
  return copy;
}

}  // namespace levin::detail
