#pragma once

#include <functional>

#include <ATen/record_function.h>

namespace testing {

/// How many operators went through the dispatcher during `work`.
inline int operators_in(const std::function<void()>& work) {
  static int count = 0;
  count = 0;
  const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction&) -> std::unique_ptr<at::ObserverContext> {
        ++count;
        return nullptr;
      }));
  work();
  at::removeCallback(handle);
  return count;
}

}  // namespace testing
