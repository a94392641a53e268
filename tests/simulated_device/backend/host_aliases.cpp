#include "simulated_device/backend/host_aliases.h"

#include <ATen/SparseTensorImpl.h>

#include "simulated_device/backend/memory.h"

namespace simulated {
namespace {

using c10::DispatchKey;
using c10::DispatchKeySet;

at::SparseTensorImpl& sparse_impl(const at::Tensor& tensor) {
  return static_cast<at::SparseTensorImpl&>(*tensor.unsafeGetTensorImpl());
}

/// A tensor on `storage` that has the type and the lazy flags of `model`.
at::Tensor dense_like(const at::Tensor& model, c10::Storage storage) {
  const DispatchKeySet flags(
      {DispatchKey::Conjugate, DispatchKey::Negative, DispatchKey::ZeroTensor});
  const DispatchKeySet backend(storage.device_type() == kDevice
                                   ? DispatchKey::PrivateUse1
                                   : DispatchKey::CPU);
  return at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), backend | (model.key_set() & flags), model.dtype());
}

at::Tensor sparse_like(const at::Tensor& model, DispatchKey backend) {
  return at::detail::make_tensor<at::SparseTensorImpl>(DispatchKeySet(backend),
                                                       model.dtype());
}

void copy_geometry(const at::Tensor& to, const at::Tensor& from) {
  to.unsafeGetTensorImpl()->set_sizes_and_strides(from.sizes(), from.strides(),
                                                  from.storage_offset());
}

template <typename Convert>
void copy_sparse_parts(const at::Tensor& to, const at::Tensor& from,
                       const Convert& convert) {
  const at::SparseTensorImpl& source = sparse_impl(from);
  at::SparseTensorImpl& target = sparse_impl(to);
  target.raw_resize_(source.sparse_dim(), source.dense_dim(), source.sizes());
  target.set_indices_and_values_unsafe(convert(source.indices()),
                                       convert(source.values()));
  target.set_coalesced(source.coalesced());
}

template <typename Convert>
c10::IValue with_tensors_converted(const c10::IValue& value,
                                   const Convert& convert) {
  if (value.isTensor()) {
    return convert(value.toTensor());
  }
  if (!value.isTensorList() && !value.isOptionalTensorList()) {
    return value;
  }
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& item : value.toListRef()) {
    list.push_back(with_tensors_converted(item, convert));
  }
  return list;
}

}  // namespace

c10::IValue HostAliases::to_host(const c10::IValue& value) {
  if (value.isStorage()) {
    return to_host(value.toStorage());
  }
  if (value.isDevice()) {
    return c10::Device(c10::kCPU);
  }
  return with_tensors_converted(
      value, [this](const at::Tensor& tensor) { return to_host(tensor); });
}

at::Tensor HostAliases::to_host(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_privateuseone()) {
    return tensor;
  }
  for (const auto& [on_device, on_host] : tensors_) {
    if (on_device.is_same(tensor)) {
      return on_host;
    }
  }

  at::Tensor host;
  if (tensor.is_sparse()) {
    host = sparse_like(tensor, DispatchKey::SparseCPU);
    copy_sparse_parts(host, tensor,
                      [this](const at::Tensor& part) { return to_host(part); });
  } else {
    host = dense_like(tensor, to_host(tensor.storage()));
    copy_geometry(host, tensor);
  }
  tensors_.push_back({tensor, host});
  return host;
}

c10::Storage HostAliases::to_host(const c10::Storage& storage) {
  storages_.push_back({storage, host_storage(storage)});
  return storages_.back().on_host;
}

void HostAliases::update_arguments() {
  for (const auto& [on_device, on_host] : storages_) {
    follow_resize(on_device, on_host);
  }
  // A copy, because a sparse tensor's new parts are added on the way.
  for (const auto& [on_device, on_host] : std::vector(tensors_)) {
    mirror(on_device, on_host);
  }
}

void HostAliases::mirror(const at::Tensor& tensor, const at::Tensor& host) {
  if (host.is_sparse()) {
    copy_sparse_parts(tensor, host, [this](const at::Tensor& part) {
      return to_device(part);
    });
    return;
  }

  // Only changes are written, since other threads may read the same argument.
  if (auto storage = to_device(host.storage());
      !storage.is_alias_of(tensor.storage())) {
    tensor.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  }
  if (tensor.sizes() != host.sizes() || tensor.strides() != host.strides() ||
      tensor.storage_offset() != host.storage_offset()) {
    copy_geometry(tensor, host);
  }
}

c10::IValue HostAliases::to_device(const c10::IValue& value) {
  return with_tensors_converted(
      value, [this](const at::Tensor& host) { return to_device(host); });
}

at::Tensor HostAliases::to_device(const at::Tensor& host) {
  if (!host.defined()) {
    return host;
  }
  for (const auto& [on_device, on_host] : tensors_) {
    if (on_host.is_same(host)) {
      return on_device;
    }
  }

  const at::Tensor tensor =
      host.is_sparse() ? sparse_like(host, DispatchKey::SparsePrivateUse1)
                       : dense_like(host, to_device(host.storage()));
  mirror(tensor, host);
  return tensor;
}

c10::Storage HostAliases::to_device(const c10::Storage& host) {
  for (const auto& [on_device, on_host] : storages_) {
    if (on_host.is_alias_of(host)) {
      return on_device;
    }
  }
  storages_.push_back({device_storage(host, device_), host});
  return storages_.back().on_device;
}

}  // namespace simulated
