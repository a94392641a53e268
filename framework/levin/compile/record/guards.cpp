#include <algorithm>

#include <levin/compile/record/guards.h>

namespace levin::detail::compile {

void Guards::add_tensor(const at::Tensor& tensor) {
  tensors_.push_back({.tensor = WeakTensor(tensor),
                      .storage = tensor.storage().unsafeGetStorageImpl(),
                      .geometry = Geometry::of(tensor),
                      .requires_grad = tensor.requires_grad()});
}

void Guards::add_requirement(std::string_view subject,
                             std::function<bool()> holds) {
  requirements_.push_back({.subject = subject, .holds = std::move(holds)});
}

bool Guards::tensors_are_in_place() const {
  return std::ranges::all_of(tensors_, [](const TensorGuard& guard) {
    const at::Tensor tensor = guard.tensor.lock();
    return guard.geometry.describes(tensor) &&
           tensor.storage().unsafeGetStorageImpl() == guard.storage;
  });
}

std::optional<std::string_view> Guards::changed_subject() const {
  for (const TensorGuard& guard : tensors_) {
    const at::Tensor tensor = guard.tensor.lock();
    if (!tensor.defined() || tensor.requires_grad() != guard.requires_grad) {
      return "which parameters are frozen";
    }
  }
  for (const Requirement& requirement : requirements_) {
    if (!requirement.holds()) {
      return requirement.subject;
    }
  }
  return std::nullopt;
}

}  // namespace levin::detail::compile
