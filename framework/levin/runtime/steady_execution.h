#pragma once

#include <c10/core/AutogradState.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>

namespace levin::detail {

/// Switches off, on this thread, the two parts of LibTorch whose rounding
/// depends on what has run before. A resumed run would differ with them.
///
/// Autograd hands a GPU's backward pass to a thread of its own, and then orders
/// the sums of a second derivative by how many operations each thread has run.
/// TorchScript rewrites a function after its first few calls.
class SteadyExecution {
 public:
  SteadyExecution() {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
    torch::jit::setGraphExecutorOptimize(false);
  }
  SteadyExecution(const SteadyExecution&) = delete;
  SteadyExecution& operator=(const SteadyExecution&) = delete;
  ~SteadyExecution() {
    c10::AutogradState::get_tls_state().set_multithreading_enabled(
        had_threads_);
    torch::jit::setGraphExecutorOptimize(was_rewriting_);
  }

 private:
  bool had_threads_ =
      c10::AutogradState::get_tls_state().get_multithreading_enabled();
  bool was_rewriting_ = torch::jit::getGraphExecutorOptimize();
};

}  // namespace levin::detail
