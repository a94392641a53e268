#pragma once

#include <utility>
#include <vector>

#include <c10/util/FunctionRef.h>
#include <c10/util/ScopeExit.h>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Results that the second call of a recomputed function takes over from the
/// first. A sum over the ranks is one, since they do not recompute in step.
class RepeatedResults {
 public:
  /// Calls the function. Each call but the first is a repeat.
  void during(c10::function_ref<void()> function) {
    outer_ = std::exchange(current(), this);
    next_ = 0;
    const auto end = c10::make_scope_exit([this] {
      current() = outer_;
      is_repeat_ = true;
    });
    function();
  }

  /// Returns compute(), or in a repeat what that gave the first time.
  static at::Tensor of(c10::function_ref<at::Tensor()> compute) {
    return from(current(), compute);
  }

  static bool is_in_repeat() {
    const RepeatedResults* call = current();
    while (call != nullptr && !call->is_repeat_) {
      call = call->outer_;
    }
    return call != nullptr;
  }

 private:
  static RepeatedResults*& current() {
    thread_local RepeatedResults* innermost = nullptr;
    return innermost;
  }

  static at::Tensor from(RepeatedResults* call,
                         c10::function_ref<at::Tensor()> compute) {
    if (call == nullptr) {
      return compute();
    }
    if (call->is_repeat_) {
      TORCH_CHECK(call->next_ < call->results_.size(),
                  "recomputed: the function called more batch norms when the "
                  "backward pass called it again");
      return call->results_[call->next_++].clone();
    }
    at::Tensor result = from(call->outer_, compute);
    call->results_.push_back(result.tensor_data());
    return result;
  }

  RepeatedResults* outer_ = nullptr;
  std::vector<at::Tensor> results_;
  size_t next_ = 0;
  bool is_repeat_ = false;
};

}  // namespace levin::detail
