// Takes the place of onednn_matmul.cpp in a build without oneDNN.
#include <levin/runtime/onednn_matmul.h>

namespace levin::detail {

bool has_onednn() {
  return false;
}

bool cpu_favours_onednn() {
  return false;
}

at::Tensor onednn_matmul(const at::Tensor& /*left*/,
                         const at::Tensor& /*right*/,
                         const at::Tensor& /*addend*/, double /*beta*/,
                         double /*alpha*/) {
  return {};
}

size_t onednn_cache_size() {
  return 0;
}

}  // namespace levin::detail
