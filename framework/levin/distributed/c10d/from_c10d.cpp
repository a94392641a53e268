#include <algorithm>

#include <torch/csrc/distributed/c10d/ProcessGroup.hpp>

#include <levin/core/error.h>
#include <levin/distributed/c10d/transport.h>
#include <levin/distributed/from_c10d.h>

namespace levin {
namespace {

bool serves(const c10d::ProcessGroup& group, at::DeviceType type) {
  return std::ranges::count(group.getDeviceTypes(), type, &at::Device::type) >
         0;
}

}  // namespace

Group from_c10d(const c10::intrusive_ptr<c10d::ProcessGroup>& group) {
  if (!group || !serves(*group, at::kCPU)) {
    throw Error(
        "from_c10d: expected a process group with a back end for CPU tensors, "
        "as \"cpu:gloo,cuda:nccl\" has");
  }
  detail::Backends backends{.cpu = group->getBackend(at::kCPU)};
  if (serves(*group, at::kCUDA)) {
    backends.device = group->getBackend(at::kCUDA);
  }
  return Group(
      std::make_shared<detail::C10dCollectives>(backends, group->getStore()));
}

Group from_c10d(const c10::intrusive_ptr<c10d::Backend>& backend,
                const c10::intrusive_ptr<c10d::Store>& store) {
  if (!backend) {
    throw Error("from_c10d: the back end is null");
  }
  return Group(std::make_shared<detail::C10dCollectives>(
      detail::Backends{.cpu = backend}, store));
}

}  // namespace levin
