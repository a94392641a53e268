#include <algorithm>
#include <cstring>

#include <ATen/ops/zeros.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/compile/host_calls.h>
#include <levin/core/error.h>
#include <levin/core/group.h>
#include <levin/core/tensors.h>
#include <levin/distributed/collectives.h>
#include <levin/distributed/state_transfer.h>

namespace levin {
namespace {

constexpr std::string_view kTalksToRanks = "talks to the other ranks";

/// Runs an in-place operation that needs contiguous memory on any tensor.
template <typename Operation>
void in_dense_form(const at::Tensor& tensor, const Operation& operation) {
  detail::refuse_to_compile(kTalksToRanks);
  const c10::NoGradGuard no_grad;
  const at::Tensor dense = tensor.detach().contiguous();
  operation(dense);
  if (!tensor.is_contiguous()) {
    tensor.copy_(dense);
  }
}

std::vector<std::string> gather_padded(detail::Collectives& collectives,
                                       std::string_view bytes, size_t length) {
  const auto padded = at::zeros({static_cast<int64_t>(length)}, at::kByte);
  std::ranges::copy(bytes, static_cast<char*>(padded.data_ptr()));

  std::vector<std::string> gathered;
  for (const auto& row : collectives.all_gather(padded).unbind()) {
    gathered.push_back(detail::bytes_of(row));
  }
  return gathered;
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

  detail::refuse_to_compile(kTalksToRanks);

  // Most messages are short, and fit into one round with their length.
  constexpr size_t kFirstRound = 2040;
  const uint64_t own_length = bytes.size();
  std::string first(reinterpret_cast<const char*>(&own_length),
                    sizeof own_length);
  first += bytes.substr(0, kFirstRound);

  std::vector<std::string> gathered =
      gather_padded(*collectives_, first, sizeof own_length + kFirstRound);
  std::vector<uint64_t> lengths(size());
  for (int i = 0; i < size(); ++i) {
    std::memcpy(&lengths[i], gathered[i].data(), sizeof own_length);
    gathered[i].erase(0, sizeof own_length);
  }

  if (const uint64_t most = std::ranges::max(lengths); most > kFirstRound) {
    const auto rests = gather_padded(
        *collectives_, bytes.substr(std::min(kFirstRound, bytes.size())),
        most - kFirstRound);
    for (int i = 0; i < size(); ++i) {
      gathered[i] += rests[i];
    }
  }
  for (int i = 0; i < size(); ++i) {
    gathered[i].resize(lengths[i]);
  }
  return gathered;
}

std::vector<at::Tensor> Group::all_gather(const at::Tensor& tensor) const {
  if (size() == 1) {
    return {tensor.defined() ? tensor.detach().cpu() : tensor};
  }

  detail::refuse_to_compile(kTalksToRanks);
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
