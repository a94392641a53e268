#include <algorithm>
#include <array>

#include <levin/runtime/loops/small_product.h>
#include <levin/runtime/loops/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levin/runtime/loops/small_product.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/highway.h>

#include <levin/runtime/loops/floats.h>
#include <levin/runtime/loops/square.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {
namespace {

// A tile of the result stays in registers, of which AVX-512 has twice as many.
constexpr int64_t kWidestTile = kLanes == 16 ? 4 : 2;  // in vectors
constexpr int64_t kSumsInTile = kLanes == 16 ? 24 : 12;

// A panel of the right operand has at most this many rows, so that it stays in
// the first cache. Sums that start afresh this often also lose fewer digits.
constexpr int64_t kDepth = 96;

template <int64_t kRows, int64_t kVectors>
using Sums = std::array<std::array<V, kVectors>, kRows>;

template <int64_t kRows, int64_t kVectors>
HWY_INLINE Sums<kRows, kVectors> zero_sums() {
  Sums<kRows, kVectors> sums;
  for (auto& row : sums) {
    row.fill(hn::Zero(kFloats));
  }
  return sums;
}

template <size_t kVectors>
HWY_INLINE void add_scaled(std::array<V, kVectors>& sums, float factor,
                           const float* row) {
  const V factors = hn::Set(kFloats, factor);
  HWY_UNROLL(4)
  for (size_t i = 0; i < kVectors; ++i) {
    sums[i] =
        hn::MulAdd(factors, hn::LoadU(kFloats, row + (i * kLanes)), sums[i]);
  }
}

template <size_t kVectors>
HWY_INLINE void store_row(const std::array<V, kVectors>& sums,
                          const Product& part, int64_t row) {
  const int64_t lanes = kVectors > 1 ? kLanes : std::min(part.columns, kLanes);
  HWY_UNROLL(4)
  for (size_t i = 0; i < kVectors; ++i) {
    V sum = sums[i];
    if (part.addend.data != nullptr) {
      const float* first = part.addend.from(row, 0).data + (i * kLanes);
      sum = hn::Add(sum, lanes == kLanes ? hn::LoadU(kFloats, first)
                                         : hn::LoadN(kFloats, first, lanes));
    }
    float* first = part.result.from(row, 0).data + (i * kLanes);
    lanes == kLanes ? hn::StoreU(sum, kFloats, first)
                    : hn::StoreN(sum, kFloats, first, lanes);
  }
}

/// The part of a product that one panel makes. The panel is `right`, whose rows
/// are contiguous and are padded to whole vectors.
template <int64_t kRows, int64_t kVectors>
HWY_INLINE void multiply_tile(const Product& part, int64_t top) {
  auto sums = zero_sums<kRows, kVectors>();
  const float* left = part.left.from(top, 0).data;
  const float* right = part.right.data;
  for (int64_t k = 0; k < part.inner; ++k) {
    HWY_UNROLL(8)
    for (int64_t row = 0; row < kRows; ++row) {
      add_scaled(sums[row], left[row * part.left.row_stride], right);
    }
    left += part.left.column_stride;
    right += part.right.row_stride;
  }

  HWY_UNROLL(8)
  for (int64_t row = 0; row < kRows; ++row) {
    store_row(sums[row], part, top + row);
  }
}

/// The same for a product of one row. A BLAS splits such a sum into several,
/// and one long sum would have twice its error.
template <int64_t kVectors>
HWY_NOINLINE void multiply_single_row(const Product& given) {
  constexpr int64_t kChains = 4;
  const Product part = given;
  auto sums = zero_sums<kChains, kVectors>();
  for (int64_t first = 0; first < part.inner; first += kChains) {
    HWY_UNROLL(4)
    for (int64_t chain = 0; chain < kChains; ++chain) {
      if (const int64_t k = first + chain; k < part.inner) {
        add_scaled(sums[chain], *part.left.from(0, k).data,
                   part.right.from(k, 0).data);
      }
    }
  }

  HWY_UNROLL(4)
  for (int64_t i = 0; i < kVectors; ++i) {
    sums[0][i] = hn::Add(hn::Add(sums[0][i], sums[1][i]),
                         hn::Add(sums[2][i], sums[3][i]));
  }
  store_row(sums[0], part, 0);
}

/// Covers the rows from `top` on with tiles, which get lower at the end.
template <int64_t kRows, int64_t kVectors>
HWY_NOINLINE void multiply_rows(const Product& given, int64_t top) {
  const Product part = given;  // which the stores then cannot change
  for (; top + kRows <= part.rows; top += kRows) {
    multiply_tile<kRows, kVectors>(part, top);
  }
  if constexpr (kRows > 1) {
    if (top < part.rows) {
      multiply_rows<kRows == 6 ? 4 : kRows / 2, kVectors>(part, top);
    }
  }
}

void pack(Matrix from, int64_t rows, int64_t columns, Matrix to) {
  for (int64_t first = 0; first < columns; first += kLanes) {
    const int64_t lanes = std::min(columns - first, kLanes);
    if (from.column_stride == 1) {
      for (int64_t row = 0; row < rows; ++row) {
        hn::Store(hn::LoadN(kFloats, from.from(row, first).data, lanes),
                  kFloats, to.from(row, first).data);
      }
    } else if (from.row_stride == 1) {
      for (int64_t row = 0; row < rows; row += kLanes) {
        const Square square =
            load_square(from.from(row, first), rows - row, lanes);
        HWY_UNROLL(16)
        for (int64_t i = 0; i < kLanes; ++i) {
          hn::Store(square[i], kFloats, to.from(row + i, first).data);
        }
      }
    } else {
      for (int64_t row = 0; row < rows; ++row) {
        for (int64_t i = first; i < first + kLanes; ++i) {
          *to.from(row, i).data = i < columns ? *from.from(row, i).data : 0;
        }
      }
    }
  }
}

/// Computes the columns from `first` on that kVectors vectors hold.
template <int64_t kVectors>
void multiply_strip(const Product& whole, int64_t first) {
  constexpr int64_t kWidth = kVectors * kLanes;
  constexpr int64_t kHeight = std::min<int64_t>(kSumsInTile / kVectors, 8);
  HWY_ALIGN std::array<float, kDepth * kWidth> panel;

  Product part = whole;
  part.columns = std::min(whole.columns - first, kWidth);
  part.result = whole.result.from(0, first);
  if (whole.addend.data != nullptr) {
    part.addend = whole.addend.from(0, first);
  }

  // Rows that lie far apart would fall into few sets of the cache.
  const bool is_packed =
      whole.right.column_stride == 1 && part.columns == kWidth &&
      (whole.right.row_stride <= 2 * kWidth || whole.rows < 8);
  for (int64_t k = 0; k < whole.inner; k += kDepth) {
    part.inner = std::min(whole.inner - k, kDepth);
    part.left = whole.left.from(0, k);
    part.right = whole.right.from(k, first);
    if (!is_packed) {
      const Matrix packed{panel.data(), kWidth, 1};
      pack(part.right, part.inner, part.columns, packed);
      part.right = packed;
    }
    if (whole.rows == 1) {
      multiply_single_row<kVectors>(part);
    } else {
      multiply_rows<kHeight, kVectors>(part, 0);
    }
    part.addend = part.result;
  }
}

/// For contiguous rows on the left, and contiguous columns on the right.
void take_dot_products(const Product& product, int64_t row) {
  const float* left = product.left.from(row, 0).data;
  for (int64_t column = 0; column < product.columns; ++column) {
    const float* right = product.right.from(0, column).data;
    V sum = hn::Zero(kFloats);
    int64_t k = 0;
    for (; k + kLanes <= product.inner; k += kLanes) {
      sum = hn::MulAdd(hn::LoadU(kFloats, left + k),
                       hn::LoadU(kFloats, right + k), sum);
    }
    if (const int64_t rest = product.inner - k; rest > 0) {
      sum = hn::MulAdd(hn::LoadN(kFloats, left + k, rest),
                       hn::LoadN(kFloats, right + k, rest), sum);
    }
    const float addend = product.addend.data == nullptr
                             ? 0
                             : *product.addend.from(row, column).data;
    *product.result.from(row, column).data =
        hn::ReduceSum(kFloats, sum) + addend;
  }
}

}  // namespace

void multiply_here(Product product) {
  // One column would fill one lane of each vector, so it is made as a row.
  if (product.columns == 1 && product.result.row_stride == 1) {
    product = {.rows = 1,
               .inner = product.inner,
               .columns = product.rows,
               .left = product.right.transposed(),
               .right = product.left.transposed(),
               .addend = product.addend.transposed(),
               .result = product.result};
  }
  if (std::min(product.rows, product.columns) < 4 && product.inner >= kLanes &&
      product.left.column_stride == 1 && product.right.row_stride == 1) {
    for (int64_t row = 0; row < product.rows; ++row) {
      take_dot_products(product, row);
    }
    return;
  }

  if (product.addend.data != nullptr && product.addend.column_stride != 1) {
    for (int64_t row = 0; row < product.rows; ++row) {
      for (int64_t i = 0; i < product.columns; ++i) {
        *product.result.from(row, i).data = *product.addend.from(row, i).data;
      }
    }
    product.addend = product.result;
  }

  int64_t first = 0;
  for (; first + (kWidestTile * kLanes) <= product.columns;
       first += kWidestTile * kLanes) {
    multiply_strip<kWidestTile>(product, first);
  }
  for (; first + (2 * kLanes) <= product.columns; first += 2 * kLanes) {
    multiply_strip<2>(product, first);
  }
  for (; first < product.columns; first += kLanes) {
    multiply_strip<1>(product, first);
  }
}

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace levin::detail {

HWY_EXPORT(multiply_here);

void multiply(const Product& product) {
  HWY_DYNAMIC_DISPATCH(multiply_here)(product);
}

}  // namespace levin::detail
#endif
