#pragma once

#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <levin/plugin.h>

namespace metrics {

/// Whether something follows this thread's ATen calls, as the recorder of a
/// compiled step does. It would miss any work that is done by other means.
inline bool is_traced() {
  const auto included = c10::impl::tls_local_dispatch_key_set().included_;
  return !c10::default_included_set.isSupersetOf(included) ||
         at::hasThreadLocalCallbacks();
}

/// Whether a step may read the tensor's values in plain C++. On a small batch
/// that is much faster than tensor operations, and an error shows at once.
inline bool is_readable(const at::Tensor& tensor) {
  return tensor.is_cpu() && !is_traced();
}

}  // namespace metrics
