// Takes the place of onednn.cpp in a build without oneDNN.
#include <levin/runtime/onednn.h>

namespace levin::detail {

bool has_onednn() {
  return false;
}

bool cpu_favours_onednn() {
  return false;
}

bool run_on_onednn(const Gemm& /*gemm*/) {
  return false;
}

}  // namespace levin::detail
