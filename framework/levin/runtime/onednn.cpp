#include <oneapi/dnnl/dnnl.h>

#include <levin/runtime/onednn.h>

namespace levin::detail {

bool has_onednn() {
  return true;
}

bool cpu_favours_onednn() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2");
#else
  return false;
#endif
}

bool run_on_onednn(const Gemm& gemm) {
  const auto order = [](const Matrix& matrix) {
    return matrix.column_stride == 1 ? 'N' : 'T';
  };
  const auto leading = [](const Matrix& matrix) {
    return matrix.column_stride == 1 ? matrix.row_stride : matrix.column_stride;
  };
  return dnnl_sgemm(order(gemm.left), order(gemm.right), gemm.rows,
                    gemm.columns, gemm.inner, gemm.alpha, gemm.left.data,
                    leading(gemm.left), gemm.right.data, leading(gemm.right),
                    gemm.beta, gemm.result.data,
                    gemm.result.row_stride) == dnnl_success;
}

}  // namespace levin::detail
