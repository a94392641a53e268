#include <array>
#include <map>

#include <ATen/ExpandUtils.h>
#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <oneapi/dnnl/dnnl.hpp>

#include <levin/runtime/onednn_matmul.h>

namespace levin::detail {
namespace {

// Below this many multiplications, calling oneDNN costs more than it saves.
constexpr int64_t kFewestMultiplications = int64_t{1} << 18;
constexpr size_t kMostCachedProducts = 256;

/// Everything that a compiled product depends on.
struct ProductShape {
  int64_t batches, rows, inner, columns;
  std::array<int64_t, 3> left_strides, right_strides;
  bool has_bias;
  int threads;

  auto operator<=>(const ProductShape&) const = default;
};

const dnnl::engine& cpu_engine() {
  static const auto* engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;  // never destroyed: other threads' caches may outlive statics
}

class Product {
 public:
  explicit Product(const ProductShape& shape) {
    using Memory = dnnl::memory;
    const auto describe = [&](int64_t rows, int64_t columns,
                              const std::array<int64_t, 3>& strides) {
      return Memory::desc({shape.batches, rows, columns},
                          Memory::data_type::f32,
                          Memory::dims(strides.begin(), strides.end()));
    };
    const auto left = describe(shape.rows, shape.inner, shape.left_strides);
    const auto right =
        describe(shape.inner, shape.columns, shape.right_strides);
    const auto result =
        describe(shape.rows, shape.columns,
                 {shape.rows * shape.columns, shape.columns, 1});
    const auto bias = shape.has_bias ? Memory::desc({1, 1, shape.columns},
                                                    Memory::data_type::f32,
                                                    Memory::format_tag::abc)
                                     : Memory::desc();

    // Scratch memory comes from LibTorch, so a cached product holds none.
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const dnnl::matmul::primitive_desc plan(cpu_engine(), left, right, bias,
                                            result, attributes);
    primitive_ = dnnl::matmul(plan);
    scratch_bytes_ = static_cast<int64_t>(plan.scratchpad_desc().get_size());

    for (const auto& [role, layout] :
         {std::pair(DNNL_ARG_SRC, left), std::pair(DNNL_ARG_WEIGHTS, right),
          std::pair(DNNL_ARG_BIAS, bias), std::pair(DNNL_ARG_DST, result),
          std::pair(DNNL_ARG_SCRATCHPAD, plan.scratchpad_desc())}) {
      if (!layout.is_zero()) {
        arguments_.emplace(role,
                           Memory(layout, cpu_engine(), DNNL_MEMORY_NONE));
      }
    }
  }

  void run(const at::Tensor& left, const at::Tensor& right,
           const at::Tensor& bias, const at::Tensor& result) {
    const auto scratch = at::empty({scratch_bytes_}, at::kByte);
    bind(DNNL_ARG_SRC, left);
    bind(DNNL_ARG_WEIGHTS, right);
    bind(DNNL_ARG_BIAS, bias);
    bind(DNNL_ARG_DST, result);
    bind(DNNL_ARG_SCRATCHPAD, scratch);

    thread_local dnnl::stream stream(cpu_engine());
    primitive_.execute(stream, arguments_);
    stream.wait();
  }

 private:
  void bind(int role, const at::Tensor& tensor) {
    if (const auto found = arguments_.find(role); found != arguments_.end()) {
      found->second.set_data_handle(tensor.data_ptr());
    }
  }

  dnnl::matmul primitive_;
  std::unordered_map<int, dnnl::memory> arguments_;
  int64_t scratch_bytes_;
};

// One cache for each calling thread, so that a call takes no lock.
thread_local std::map<ProductShape, Product> cached_products;

Product& product_for(const ProductShape& shape) {
  if (cached_products.size() == kMostCachedProducts &&
      !cached_products.contains(shape)) {
    cached_products.clear();
  }
  return cached_products.try_emplace(shape, shape).first->second;
}

/// The operand in one of the two layouts that oneDNN is fast on: dense, or the
/// transpose of dense. Returns its strides as those of a batch.
std::array<int64_t, 3> make_dense(at::Tensor& operand) {
  const int64_t rows = operand.size(-2);
  const int64_t columns = operand.size(-1);
  if (!operand.is_contiguous() && operand.stride(-2) == 1 &&
      operand.stride(-1) == rows &&
      (operand.dim() == 2 || operand.stride(0) == rows * columns)) {
    return {rows * columns, 1, rows};
  }
  operand = operand.contiguous();
  return {rows * columns, columns, 1};
}

bool is_worth_routing(const at::Tensor& left, const at::Tensor& right) {
  return left.scalar_type() == at::kFloat &&
         right.scalar_type() == at::kFloat && left.size(-1) == right.size(-2) &&
         (left.dim() == 2 || left.size(0) == right.size(0)) &&
         std::min({left.size(-2), left.size(-1), right.size(-1)}) >= 4 &&
         left.numel() * right.size(-1) >= kFewestMultiplications;
}

}  // namespace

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

at::Tensor onednn_matmul(const at::Tensor& left, const at::Tensor& right,
                         const at::Tensor& addend, double beta, double alpha) {
  if (!is_worth_routing(left, right) || alpha == 0) {
    return {};
  }
  auto sizes = left.sizes().vec();
  sizes.back() = right.size(-1);
  if (addend.defined() && (addend.scalar_type() != at::kFloat ||
                           !at::is_expandable_to(addend.sizes(), sizes))) {
    return {};
  }

  // A linear layer's bias is added in the same pass.
  const bool has_bias = addend.defined() && beta == 1 && alpha == 1 &&
                        addend.dim() == 1 && addend.size(0) == sizes.back() &&
                        addend.is_contiguous();
  at::Tensor dense_left = left;
  at::Tensor dense_right = right;
  const ProductShape shape{.batches = left.dim() == 3 ? left.size(0) : 1,
                           .rows = left.size(-2),
                           .inner = left.size(-1),
                           .columns = right.size(-1),
                           .left_strides = make_dense(dense_left),
                           .right_strides = make_dense(dense_right),
                           .has_bias = has_bias,
                           .threads = at::get_num_threads()};

  auto result = at::empty(sizes, at::kFloat);
  product_for(shape).run(dense_left, dense_right, addend, result);
  if (alpha != 1) {
    result.mul_(alpha);
  }
  // As in BLAS, a beta of zero ignores even NaN in the addend.
  if (addend.defined() && !has_bias && beta != 0) {
    result.add_(addend, beta);
  }
  return result;
}

size_t onednn_cache_size() {
  return cached_products.size();
}

}  // namespace levin::detail
