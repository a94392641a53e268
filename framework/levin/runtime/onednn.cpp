// LibTorch contains its own copy of oneDNN and exports a few of its symbols. If
// the system's oneDNN is linked in the usual way, it binds to those symbols,
// finds its own kernels uninitialized, and multiplies at a tenth of its speed.
// So it is opened at run time with RTLD_DEEPBIND, which makes it prefer its own
// symbols.
#include <initializer_list>

#include <dlfcn.h>

#include <levin/runtime/onednn.h>

namespace levin::detail {
namespace {

constexpr const char* kLibraryName = "libdnnl.so.3";

/// dnnl_sgemm, which is row-major and returns 0 if it worked.
using Sgemm = int (*)(char left_order, char right_order, int64_t rows,
                      int64_t columns, int64_t inner, float alpha,
                      const float* left, int64_t left_stride,
                      const float* right, int64_t right_stride, float beta,
                      float* result, int64_t result_stride);

struct Library {
  Sgemm sgemm = nullptr;
  bool prefers_own_symbols = false;
};

Library open_library() {
  // Sanitizers reject RTLD_DEEPBIND, and the flag has no effect on a library
  // that is already loaded.
  const bool binds_deeply =
      ::dlsym(RTLD_DEFAULT, "__sanitizer_print_stack_trace") == nullptr &&
      ::dlopen(kLibraryName, RTLD_LAZY | RTLD_NOLOAD) == nullptr;

  for (const char* name : {kLibraryName, LEVIN_ONEDNN_PATH}) {
    if (void* handle =
            ::dlopen(name, RTLD_NOW | (binds_deeply ? RTLD_DEEPBIND : 0))) {
      return {reinterpret_cast<Sgemm>(::dlsym(handle, "dnnl_sgemm")),
              binds_deeply};
    }
  }
  return {};
}

const Library& library() {
  static const Library opened = open_library();
  return opened;
}

}  // namespace

bool has_onednn() {
  return library().sgemm != nullptr;
}

bool is_onednn_faster() {
#ifdef __x86_64__
  return __builtin_cpu_is("amd") && __builtin_cpu_supports("avx2") &&
         has_onednn() && library().prefers_own_symbols;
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
  return has_onednn() &&
         library().sgemm(order(gemm.left), order(gemm.right), gemm.rows,
                         gemm.columns, gemm.inner, gemm.alpha, gemm.left.data,
                         leading(gemm.left), gemm.right.data,
                         leading(gemm.right), gemm.beta, gemm.result.data,
                         gemm.result.row_stride) == 0;
}

}  // namespace levin::detail
