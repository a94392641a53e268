#include <array>
#include <utility>

#include <ATen/ops/full.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/distributed/collectives.h>
#include <levin/distributed/shared_batch.h>
#include <levin/distributed/state_transfer.h>

namespace levin::detail {
namespace {

thread_local SharedBatch* current_shared_batch = nullptr;
thread_local const GradientWeight* current_gradient_weight = nullptr;

std::string described_call(double call, double elements, int ranks) {
  constexpr std::array kCalls = {"in a batch norm of {} channels",
                                 "in the backward pass of a batch norm of {} "
                                 "channels",
                                 "at the end of its forward pass",
                                 "at the end of a backward pass",
                                 "about to step a plugin's own network, maybe "
                                 "without samples for it"};
  // Each rank has a count, and two numbers for each channel.
  return fmt::format(fmt::runtime(kCalls.at(static_cast<size_t>(call))),
                     static_cast<int64_t>(elements) / ranks / 2);
}

bool is_running_statistic(std::string_view name) {
  return name.ends_with("running_mean") || name.ends_with("running_var") ||
         name.ends_with("num_batches_tracked");
}

}  // namespace

SharedBatch::SharedBatch(const Group& group, int64_t samples, bool is_enabled)
    : group_(group), outer_(current_shared_batch) {
  if (is_enabled && group.size() > 1) {
    const at::Tensor all = group.collectives()->all_gather(
        tensor_of_numbers({static_cast<double>(samples)}));
    for (int rank = 0; rank < group.size(); ++rank) {
      if (all.const_data_ptr<double>()[rank] > 0) {
        ranks_with_data_.push_back(rank);
      }
    }
  }

  const bool takes_part = samples > 0 && !ranks_with_data_.empty();
  if (takes_part && ranks_with_data_.size() > 1) {
    peers_ = Group(group.collectives()->subgroup(ranks_with_data_));
  }
  current_shared_batch = takes_part ? this : nullptr;
}

SharedBatch::~SharedBatch() {
  current_shared_batch = outer_;
}

SharedBatch* SharedBatch::current() {
  return current_shared_batch;
}

// Gloo would end the process if the ranks' tensors differed in size.
void SharedBatch::meet(Call call, int64_t elements) const {
  if (peers_.size() == 1) {
    return;
  }
  const at::Tensor all = peers_.collectives()->all_gather(tensor_of_numbers(
      {static_cast<double>(call), static_cast<double>(elements)}));
  const auto table = all.accessor<double, 2>();
  for (int peer = 1; peer < peers_.size(); ++peer) {
    if (table[peer][0] != table[0][0] || table[peer][1] != table[0][1]) {
      throw Error(fmt::format(
          "trainer.sync_batchnorm: rank {} is {}, but rank {} is {}. All ranks "
          "that have data must call the same batch norms in the same order, "
          "and their losses must depend on the same ones",
          ranks_with_data_.front(),
          described_call(table[0][0], table[0][1], group_.size()),
          ranks_with_data_[peer],
          described_call(table[peer][0], table[peer][1], group_.size())));
    }
  }
}

void SharedBatch::sum(const at::Tensor& tensor, Call call) {
  has_summed_ = true;
  meet(call, tensor.numel());
  if (Collectives* collectives = peers_.collectives()) {
    collectives->all_reduce(tensor, Reduction::kSum)();
  }
}

void SharedBatch::catch_up(c10::function_ref<NamedTensors()> buffers) const {
  if (ranks_with_data_.empty() ||
      std::ssize(ranks_with_data_) == group_.size()) {
    return;
  }
  NamedTensors statistics;
  for (const auto& buffer : buffers()) {
    if (is_running_statistic(buffer.key())) {
      statistics.insert(buffer.key(), buffer.value());
    }
  }
  broadcast_all(group_, statistics, ranks_with_data_.front());
}

GradientWeight::GradientWeight(double number, at::Tensor scalar)
    : number_(number),
      scalar_(std::move(scalar)),
      outer_(std::exchange(current_gradient_weight, this)) {}

GradientWeight::~GradientWeight() {
  current_gradient_weight = outer_;
}

at::Tensor GradientWeight::current(const at::Tensor& gradient) {
  at::Tensor product = at::full({}, 1, gradient.options());
  for (const GradientWeight* weight = current_gradient_weight;
       weight != nullptr; weight = weight->outer_) {
    product = product.mul(weight->number_);
    if (weight->scalar_.defined()) {
      product = product.mul(weight->scalar_.to(gradient.options()));
    }
  }
  return product;
}

}  // namespace levin::detail
