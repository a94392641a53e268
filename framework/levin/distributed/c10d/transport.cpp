#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include <levin/core/error.h>
#include <levin/distributed/c10d/transport.h>

namespace levin::detail {
namespace {

/// Gloo supports fewer types than LibTorch, so copies travel as bytes.
at::Tensor as_byte_tensor(const at::Tensor& tensor) {
  return tensor.as_strided({tensor.numel()}, {1}).view(at::kByte);
}

/// No back end takes the tensors of other devices, so they travel as copies.
bool needs_host_copy(const at::Tensor& tensor) {
  return !tensor.is_cpu() && !tensor.is_cuda();
}

/// Runs an operation that works in place on a copy in the host's memory.
Collectives::Wait through_host(
    const at::Tensor& tensor,
    c10::function_ref<Collectives::Wait(const at::Tensor&)> start) {
  const at::Tensor copy = tensor.cpu();
  return [tensor, copy, wait = start(copy)] {
    wait();
    tensor.copy_(copy);
  };
}

/// The first sentence, without the "[file:line]" that Gloo puts before it.
std::string first_sentence_of(std::string message) {
  if (const auto end = message.find("] ");
      message.starts_with('[') && end != std::string::npos) {
    message.erase(0, end + 2);
  }
  return message.substr(0, std::min(message.find(". "), message.find('\n')));
}

std::string explained(const std::string& cause) {
  const bool is_timeout = cause.find("Timed out") != std::string::npos ||
                          cause.find("timeout") != std::string::npos;
  return fmt::format(
      "{} ({})",
      is_timeout ? "another rank did not answer within trainer.timeout. It has "
                   "stalled, or makes other collective calls than this one"
                 : "lost the connection to another rank. It has died, or has "
                   "given up on a rank that stalled",
      first_sentence_of(cause));
}

}  // namespace

C10dCollectives::C10dCollectives(Backends backends, StorePtr store,
                                 std::function<void()> on_failure)
    : abort_channel_(backends.cpu),
      backends_(std::move(backends)),
      store_(std::move(store)),
      on_failure_(std::move(on_failure)),
      direct_(*backends_.cpu) {}

C10dCollectives::~C10dCollectives() {
  // Left to its destructor, NCCL would abort what is still on its way.
  if (backends_.device && backends_.made_by_levin && failure_.empty()) {
    try {
      backends_.device->shutdown();
    } catch (const std::exception& error) {
      warn("NCCL did not shut down: " + message_of(error));
    }
  }
}

c10d::Backend& C10dCollectives::backend_for(const at::Tensor& tensor) {
  if (!failure_.empty()) {
    throw Error("this group is closed, since " + failure_);
  }
  if (tensor.is_cpu()) {
    return *backends_.cpu;
  }
  if (!backends_.device && backends_.made_by_levin && rank() == 0 &&
      !std::exchange(has_warned_of_gloo_, true)) {
    warn(
        "Levin was built without nccl.h, so CUDA tensors travel over Gloo, "
        "which is slower");
  }
  return backends_.device ? *backends_.device : *backends_.cpu;
}

/// NCCL's wait() only orders streams, so it never reports a rank that has
/// failed. A barrier over Gloo before the collective does.
c10d::Backend& C10dCollectives::backend_after_barrier(
    const at::Tensor& tensor) {
  c10d::Backend& backend = backend_for(tensor);
  if (&backend != backends_.cpu.get()) {
    wait_for(*backends_.cpu->barrier());
  }
  return backend;
}

Collectives::Wait C10dCollectives::all_reduce(const at::Tensor& tensor,
                                              Reduction reduction) {
  if (needs_host_copy(tensor)) {
    return through_host(tensor, [&](const at::Tensor& copy) {
      return all_reduce(copy, reduction);
    });
  }
  c10d::AllreduceOptions options;
  options.reduceOp = reduction == Reduction::kSum   ? c10d::ReduceOp::SUM
                     : reduction == Reduction::kMin ? c10d::ReduceOp::MIN
                                                    : c10d::ReduceOp::MAX;
  std::vector<at::Tensor> tensors = {
      tensor.is_complex() ? at::view_as_real(tensor) : tensor};
  return [this, work = backend_for(tensor).allreduce(tensors, options)] {
    wait_for(*work);
  };
}

void C10dCollectives::broadcast(const at::Tensor& tensor, int root) {
  if (needs_host_copy(tensor)) {
    const at::Tensor copy = tensor.cpu();
    broadcast(copy, root);
    tensor.copy_(copy);
    return;
  }
  c10d::BroadcastOptions options;
  options.rootRank = root;
  std::vector<at::Tensor> tensors = {as_byte_tensor(tensor)};
  wait_for(*backend_after_barrier(tensor).broadcast(tensors, options));
}

at::Tensor C10dCollectives::all_gather(const at::Tensor& tensor) {
  if (needs_host_copy(tensor)) {
    return all_gather(tensor.cpu()).to(tensor.device());
  }
  auto gathered = tensor.new_empty({size(), tensor.numel()});
  std::vector<at::Tensor> own = {as_byte_tensor(tensor)};
  std::vector<std::vector<at::Tensor>> rows = {
      gathered.view(at::kByte).unbind()};
  wait_for(*backend_after_barrier(tensor).allgather(rows, own));
  return gathered;
}

bool C10dCollectives::travels_over_gloo(const at::Tensor& tensor) {
  return is_gloo(needs_host_copy(tensor) ? *backends_.cpu
                                         : backend_for(tensor));
}

Collectives::Wait C10dCollectives::waiting_for(std::shared_future<void> done,
                                               const at::Tensor& rows) {
  return [this, done = std::move(done), rows] {
    try {
      done.get();
    } catch (const std::exception& error) {
      fail(message_of(error));
    }
  };
}

Collectives::Wait C10dCollectives::reduce_scatter(const at::Tensor& rows) {
  if (!travels_over_gloo(rows)) {
    at::Tensor own = rows[rank()];
    at::Tensor all = rows.view(-1);
    return [this, work = backend_for(rows)._reduce_scatter_base(own, all)] {
      wait_for(*work);
    };
  }
  if (!rows.is_cpu()) {
    return through_host(
        rows, [this](const at::Tensor& copy) { return reduce_scatter(copy); });
  }
  return waiting_for(direct_.reduce_scatter(rows), rows);
}

Collectives::Wait C10dCollectives::all_gather_rows(const at::Tensor& rows) {
  if (!travels_over_gloo(rows)) {
    at::Tensor own = rows[rank()];
    at::Tensor all = rows.view(-1);
    return [this, work = backend_for(rows)._allgather_base(all, own)] {
      wait_for(*work);
    };
  }
  if (!rows.is_cpu()) {
    return through_host(
        rows, [this](const at::Tensor& copy) { return all_gather_rows(copy); });
  }
  return waiting_for(direct_.all_gather_rows(rows), rows);
}

std::shared_ptr<Collectives> C10dCollectives::subgroup(
    const std::vector<int>& ranks) {
  if (const auto found = subgroups_.find(ranks); found != subgroups_.end()) {
    return found->second;
  }
  if (!store_ || !is_gloo(*backends_.cpu)) {
    throw Error(
        "a subgroup needs Gloo and a store, but from_c10d was given none");
  }

  // A host may wrap one group many times, so each round gets a number.
  const auto name = fmt::format("levin/subgroup/{}", fmt::join(ranks, ","));
  const auto number = store_->add(fmt::format("{}/calls/{}", name, rank()), 1);
  const RendezvousRound round{
      .store = c10::make_intrusive<c10d::PrefixStore>(
          fmt::format("{}/{}", name, number), store_),
      .rank =
          static_cast<int>(std::ranges::find(ranks, rank()) - ranks.begin()),
      .size = static_cast<int>(ranks.size()),
      .timeout = backends_.cpu->getBackendOptions()->timeout};
  wait_for_all(round, [this] {
    if (abort_channel_.has_message()) {
      fail("a rank left while a subgroup was being made");
    }
  });
  return subgroups_[ranks] = std::make_shared<C10dCollectives>(
             connect_like(backends_, round), round.store, on_failure_);
}

void C10dCollectives::wait_for(c10d::Work& work) {
  try {
    work.wait();
  } catch (const std::exception& error) {
    fail(message_of(error));
  }
}

void C10dCollectives::fail(const std::string& cause) {
  if (failure_.empty()) {
    const std::string reason = abort_channel_.receive();
    close(reason.empty() ? fmt::format("rank {}: {}", rank(), explained(cause))
                         : reason,
          /*tells_others=*/false);
  }
  throw Error(failure_);
}

void C10dCollectives::abandon(std::string_view reason) {
  close(fmt::format("rank {} failed: {}", rank(), reason),
        /*tells_others=*/true);
}

void C10dCollectives::close(const std::string& failure, bool tells_others) {
  if (!failure_.empty()) {
    return;
  }
  failure_ = failure;
  if (on_failure_) {
    on_failure_();
  }

  if (tells_others) {
    abort_channel_.send(failure);
  }
  abort_channel_.close_connections();
  if (backends_.device) {
    backends_.device->abort();
  }
  for (const auto& entry : subgroups_) {
    entry.second->close(failure, /*tells_others=*/true);
  }
}

}  // namespace levin::detail
