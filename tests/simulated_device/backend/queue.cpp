#include "simulated_device/backend/queue.h"

#include <mutex>
#include <utility>
#include <vector>

#include <ATen/core/LegacyTypeDispatch.h>

#include "simulated_device/counts.h"

namespace simulated {
namespace {

struct Queue {
  std::mutex mutex;
  Counts counts;
  std::vector<std::pair<at::Tensor, at::Tensor>> downloads;
};

Queue& queue() {
  // It is never destroyed, because static tensors may outlive it.
  static auto* const queue = new Queue;
  return *queue;
}

void count(int64_t Counts::* kind, const std::string& name) {
  if (is_inside_graph) {
    TORCH_CHECK(kind == &Counts::calls, "a graph cannot hold a ", name);
    return;
  }
  const std::scoped_lock lock(queue().mutex);
  ++(queue().counts.*kind);
  ++queue().counts.by_operator[name];
}

}  // namespace

thread_local bool is_inside_graph = false;

Counts take_counts() {
  const std::scoped_lock lock(queue().mutex);
  return std::exchange(queue().counts, {});
}

void count_call(const std::string& name) {
  count(&Counts::calls, name);
}

void count_read_back(const std::string& name) {
  count(&Counts::read_backs, "read-back in " + name);
  finish_queue();
}

void count_blocking_upload(const std::string& name) {
  count(&Counts::blocking_uploads, "blocking upload in " + name);
  finish_queue();
}

void enqueue_download(const at::Tensor& target, const at::Tensor& values) {
  const std::scoped_lock lock(queue().mutex);
  queue().downloads.emplace_back(target, values.clone());
}

void finish_queue() {
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  const std::scoped_lock lock(queue().mutex);
  for (const auto& [target, values] : std::exchange(queue().downloads, {})) {
    target.copy_(values);
  }
}

}  // namespace simulated
