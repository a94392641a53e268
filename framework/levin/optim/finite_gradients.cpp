#include <algorithm>
#include <atomic>

#include <ATen/Parallel.h>

#include <levin/optim/finite_gradients.h>
#include <levin/runtime/loops/all_finite.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

// Reading an element costs a fraction of what arithmetic on it does.
constexpr int64_t kFewReads = 8 * kFewElements;

bool is_finite(const at::Tensor& gradient) {
  if (gradient.is_sparse()) {
    return is_finite(gradient._values());
  }
  if (!gradient.is_cpu() || gradient.scalar_type() != at::kFloat ||
      !gradient.is_non_overlapping_and_dense()) {
    return gradient.isfinite().all().item<bool>();
  }

  // LibTorch's way would make several passes, and a tensor for each.
  const auto* values = gradient.const_data_ptr<float>();
  const int64_t threads = std::clamp<int64_t>(gradient.numel() / kFewReads, 1,
                                              at::get_num_threads());
  std::atomic<bool> is_good = true;
  in_parts(gradient.numel(), threads, [&](int64_t begin, int64_t end) {
    if (!all_finite({values + begin, values + end})) {
      is_good = false;
    }
  });
  return is_good;
}

}  // namespace

std::optional<std::string> find_bad_gradient(const NamedTensors& parameters) {
  for (const auto& parameter : parameters) {
    if (parameter->grad().defined() && !is_finite(parameter->grad())) {
      return parameter.key();
    }
  }
  return std::nullopt;
}

}  // namespace levin::detail
