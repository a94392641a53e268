#include <algorithm>

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>

#include <levin/runtime/loops/transpose.h>
#include <levin/runtime/relayout.h>
#include <levin/support/threads.h>

namespace levin::detail {
namespace {

/// Both have `count` matrices. Those of `to` are [rows, columns].
void transpose_each(const at::Tensor& from, const at::Tensor& to, int64_t count,
                    int64_t rows, int64_t columns) {
  auto* source = from.data_ptr<float>();
  auto* target = to.data_ptr<float>();

  in_parts(
      count * rows, at::get_num_threads(), [&](int64_t begin, int64_t end) {
        while (begin < end) {
          const int64_t row = begin % rows;
          const int64_t offset = (begin - row) * columns;
          const int64_t height = std::min(rows - row, end - begin);
          copy_transposed(Matrix{source + offset, 1, rows}.from(row, 0), height,
                          columns,
                          Matrix{target + offset, columns, 1}.from(row, 0));
          begin += height;
        }
      });
}

}  // namespace

at::Tensor transposed_copy(const at::Tensor& matrices) {
  at::Tensor copy = at::empty(
      {matrices.size(0), matrices.size(2), matrices.size(1)}, at::kFloat);
  transpose_each(matrices, copy, copy.size(0), copy.size(1), copy.size(2));
  return copy;
}

at::Tensor in_layout(const at::Tensor& images, at::MemoryFormat layout) {
  const bool to_last = layout == at::MemoryFormat::ChannelsLast;
  const auto other =
      to_last ? at::MemoryFormat::Contiguous : at::MemoryFormat::ChannelsLast;
  if (images.is_contiguous(layout) || !images.is_contiguous(other)) {
    return images.contiguous(layout);
  }

  const int64_t channels = images.size(1);
  const int64_t pixels = images.size(2) * images.size(3);
  at::Tensor copy = at::empty(images.sizes(), at::kFloat, layout);
  transpose_each(images, copy, images.size(0), to_last ? pixels : channels,
                 to_last ? channels : pixels);
  return copy;
}

}  // namespace levin::detail
