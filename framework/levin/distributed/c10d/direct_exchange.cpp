#include <algorithm>

#include <ATen/TensorIterator.h>

#include <levin/distributed/blocked_signals.h>
#include <levin/distributed/c10d/direct_exchange.h>

namespace levin::detail {

// A thread that started with the first exchange, inside a backward pass, would
// inherit its flushing of denormals for good.
DirectExchange::DirectExchange(c10d::Backend& gloo) : gloo_(gloo) {
  // Gloo writes on the calling thread, where a SIGPIPE would end the program.
  const BlockedSignals blocked;
  thread_.emplace(1);
}

std::shared_future<void> DirectExchange::reduce_scatter(
    const at::Tensor& rows) {
  return start(&DirectExchange::sum_own_row, rows);
}

std::shared_future<void> DirectExchange::all_gather_rows(
    const at::Tensor& rows) {
  return start(&DirectExchange::fill_other_rows, rows);
}

std::shared_future<void> DirectExchange::start(Work work,
                                               const at::Tensor& rows) {
  // The thread lets go of the rows before it reports, so that their memory
  // returns to the caller's cache.
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [this, work, held = rows]() mutable {
        (this->*work)(std::exchange(held, {}));
      });
  std::shared_future<void> done = task->get_future();
  thread_.value().run([task] { (*task)(); });
  return done;
}

void DirectExchange::sum_own_row(const at::Tensor& rows) {
  const int rank = gloo_.getRank();
  const int64_t senders = rows.size(0) - 1;
  const int64_t bytes = senders * rows.size(1) * rows.element_size();
  if (!arrived_.defined() || arrived_.numel() < bytes) {
    arrived_ = at::empty({bytes}, at::kByte);
  }
  const at::Tensor others =
      arrived_.slice(0, 0, bytes).view(rows.scalar_type()).view({senders, -1});
  exchange([&](int to) { return rows[to]; },
           [&](int from) { return others[from < rank ? from : from - 1]; });

  // Larger parts would make this thread start OpenMP threads of its own.
  const int64_t length =
      std::max<int64_t>((at::internal::GRAIN_SIZE - 1) / senders, 1);
  const at::Tensor own = rows[rank];
  for (int64_t first = 0; first < own.numel(); first += length) {
    const at::Tensor parts = others.slice(1, first, first + length);
    own.slice(0, first, first + length)
        .add_(senders == 1 ? parts[0] : parts.sum(0));
  }
}

void DirectExchange::fill_other_rows(const at::Tensor& rows) {
  exchange([&](int /*to*/) { return rows[gloo_.getRank()]; },
           [&](int from) { return rows[from]; });
}

void DirectExchange::exchange(TensorFor outgoing, TensorFor incoming) {
  // Far from the tags that a host program may use on its own group. Messages
  // with one tag keep their order.
  constexpr int kTag = 0x4c65'7603;
  const int rank = gloo_.getRank();
  const int size = gloo_.getSize();

  // Each rank starts with another, so that none is flooded.
  std::vector<c10::intrusive_ptr<c10d::Work>> works;
  for (int distance = 1; distance < size; ++distance) {
    const int from = (rank + size - distance) % size;
    const int to = (rank + distance) % size;
    std::vector<at::Tensor> received = {incoming(from)};
    std::vector<at::Tensor> sent = {outgoing(to)};
    works.push_back(gloo_.recv(received, from, kTag));
    works.push_back(gloo_.send(sent, to, kTag));
  }
  for (const auto& work : works) {
    work->wait();
  }
}

}  // namespace levin::detail
