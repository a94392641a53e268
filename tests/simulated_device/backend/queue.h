// The device's queue of work. Kernels run at once, so all that is left of it is
// the counts, and the copies to the host that nobody has waited for yet.
#pragma once

#include <string>

#include <ATen/core/Tensor.h>

namespace simulated {

/// While a graph is captured or launched, its kernels are not counted, and
/// waiting for the device is an error.
extern thread_local bool is_inside_graph;

void count_call(const std::string& name);
void count_read_back(const std::string& name);
void count_blocking_upload(const std::string& name);

/// `target` gets the values only when the queue is finished. So a test that
/// reads it without having waited sees stale values, as it might on a GPU.
void enqueue_download(const at::Tensor& target, const at::Tensor& values);
void finish_queue();

}  // namespace simulated
