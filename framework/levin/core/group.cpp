#include <algorithm>

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/collectives.h>
#include <levin/core/error.h>
#include <levin/core/group.h>
#include <levin/core/safetensors.h>
#include <levin/core/tensors.h>

namespace levin {
namespace {

/// Runs an in-place operation that needs contiguous memory on any tensor.
template <typename Operation>
void in_dense_form(const at::Tensor& tensor, const Operation& operation) {
  const c10::NoGradGuard no_grad;
  const at::Tensor dense = tensor.detach().contiguous();
  operation(dense);
  if (!tensor.is_contiguous()) {
    tensor.copy_(dense);
  }
}

}  // namespace

Group::Group() = default;

Group::Group(std::shared_ptr<detail::Collectives> collectives)
    : collectives_(std::move(collectives)) {}

int Group::rank() const {
  return collectives_ ? collectives_->rank() : 0;
}

int Group::size() const {
  return collectives_ ? collectives_->size() : 1;
}

detail::Collectives* Group::collectives() const {
  return size() > 1 ? collectives_.get() : nullptr;
}

void Group::all_reduce(const at::Tensor& tensor, Reduction reduction) const {
  if (size() == 1) {
    return;
  }
  in_dense_form(tensor, [&](const at::Tensor& dense) {
    const bool is_mean = reduction == Reduction::kMean;
    collectives_->all_reduce(dense, is_mean ? Reduction::kSum : reduction)();
    if (is_mean) {
      dense.div_(size());
    }
  });
}

void Group::broadcast(const at::Tensor& tensor, int root) const {
  if (root < 0 || root >= size()) {
    throw Error(fmt::format("cannot broadcast from rank {} in a group of {}",
                            root, size()));
  }
  if (size() > 1) {
    in_dense_form(tensor, [&](const at::Tensor& dense) {
      collectives_->broadcast(dense, root);
    });
  }
}

std::vector<std::string> Group::all_gather(std::string_view bytes) const {
  if (size() == 1) {
    return {std::string(bytes)};
  }

  const auto sizes = at::zeros({size()}, at::kLong);
  sizes[rank()].fill_(std::ssize(bytes));
  all_reduce(sizes);

  const auto padded = at::zeros({sizes.max().item<int64_t>() + 1}, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(padded.data_ptr()));

  std::vector<std::string> gathered;
  for (const auto& part : collectives_->all_gather(padded)) {
    const auto length = sizes[std::ssize(gathered)].item<int64_t>();
    gathered.push_back(detail::bytes_of(part.narrow(0, 0, length)));
  }
  return gathered;
}

std::vector<at::Tensor> Group::all_gather(const at::Tensor& tensor) const {
  if (size() == 1) {
    return {tensor.defined() ? tensor.detach().cpu() : tensor};
  }

  StateDict own;
  if (tensor.defined()) {
    own.set("tensor", tensor);
  }
  std::vector<at::Tensor> gathered;
  for (const auto& part : detail::gather_state(*this, own)) {
    gathered.push_back(part.empty() ? at::Tensor() : part.tensor("tensor"));
  }
  return gathered;
}

void Group::barrier() const {
  all_reduce(at::zeros({1}));
}

std::optional<Group> Group::subgroup(const std::vector<int>& ranks) const {
  std::vector<int> members = ranks;
  std::ranges::sort(members);
  if (members.empty() || members.front() < 0 || members.back() >= size() ||
      std::ranges::adjacent_find(members) != members.end()) {
    throw Error(
        fmt::format("a subgroup needs distinct ranks from 0 to {}, found [{}]",
                    size() - 1, fmt::join(ranks, ", ")));
  }

  if (!std::ranges::binary_search(members, rank())) {
    return std::nullopt;
  }
  if (std::ssize(members) == size()) {
    return *this;
  }
  return members.size() == 1 ? Group() : Group(collectives_->subgroup(members));
}

}  // namespace levin
