#include <algorithm>
#include <deque>
#include <utility>

#include <ATen/ceil_div.h>
#include <c10/core/GradMode.h>

#include <levin/distributed/collectives.h>
#include <levin/distributed/pieces.h>

namespace levin::detail {
namespace {

// While one table travels, the one before it is unpacked.
constexpr size_t kTablesUnderWay = 2;

at::Tensor in_memory_order(const at::Tensor& whole) {
  return whole.detach().as_strided({whole.numel()}, {1});
}

/// The gathering of some tensors of one type and one device.
class TableGather {
 public:
  TableGather(const Group& group, std::span<const at::Tensor> wholes)
      : wholes_(wholes), ranks_(group.size()) {
    if (const int64_t count = wholes.front().numel();
        wholes.size() == 1 && count % ranks_ == 0) {
      // It is such a table already.
      wait_ = group.collectives()->all_gather_rows(
          in_memory_order(wholes.front()).view({ranks_, -1}));
      wholes.front().unsafeGetTensorImpl()->bump_version();
      return;
    }

    int64_t columns = 0;
    for (const at::Tensor& whole : wholes) {
      columns += piece_length(whole.numel(), ranks_);
    }
    table_ = wholes.front().new_empty({ranks_, columns});

    int64_t column = 0;
    for (const at::Tensor& whole : wholes) {
      const at::Tensor piece = own_piece(whole, group);
      table_[group.rank()].narrow(0, column, piece.numel()).copy_(piece);
      column += piece_length(whole.numel(), ranks_);
    }
    wait_ = group.collectives()->all_gather_rows(table_);
  }

  void finish() const {
    wait_();
    if (!table_.defined()) {
      return;
    }
    int64_t column = 0;
    for (const at::Tensor& whole : wholes_) {
      for (const TableBlock& block : table_blocks(whole, table_, column)) {
        block.of_whole.copy_(block.of_table);
      }
      column += piece_length(whole.numel(), ranks_);
    }
  }

 private:
  std::span<const at::Tensor> wholes_;
  int ranks_;
  at::Tensor table_;
  Collectives::Wait wait_;
};

/// How many of the first tensors go into one table.
size_t count_for_table(std::span<const at::Tensor> wholes, int64_t limit) {
  const at::Tensor& first = wholes.front();
  size_t count = 1;
  for (size_t bytes = first.nbytes(); count < wholes.size(); ++count) {
    const at::Tensor& next = wholes[count];
    bytes += next.nbytes();
    if (std::cmp_greater(bytes, limit) || next.dtype() != first.dtype() ||
        next.device() != first.device()) {
      break;
    }
  }
  return count;
}

}  // namespace

bool can_cut(const at::Tensor& whole, int ranks) {
  return whole.layout() == at::kStrided && whole.is_floating_point() &&
         whole.is_non_overlapping_and_dense() && !whole.is_neg() &&
         piece_length(whole.numel(), ranks) * (ranks - 1) < whole.numel();
}

int64_t piece_length(int64_t elements, int ranks) {
  return at::ceil_div<int64_t>(elements, ranks);
}

at::Tensor with_strides(const at::Tensor& tensor, at::IntArrayRef strides) {
  return tensor.strides() == strides
             ? tensor
             : tensor.new_empty_strided(tensor.sizes(), strides).copy_(tensor);
}

at::Tensor own_piece(const at::Tensor& whole, const Group& group) {
  const int64_t length = piece_length(whole.numel(), group.size());
  return in_memory_order(whole).slice(0, group.rank() * length,
                                      (group.rank() + 1) * length);
}

std::array<TableBlock, 2> table_blocks(const at::Tensor& whole,
                                       const at::Tensor& table,
                                       int64_t first_column) {
  const int64_t last = table.size(0) - 1;
  const int64_t length =
      piece_length(whole.numel(), static_cast<int>(table.size(0)));
  const at::Tensor columns = table.narrow(1, first_column, length);
  const at::Tensor elements = in_memory_order(whole);
  const at::Tensor rest = elements.slice(0, last * length);
  return {
      {{.of_whole = elements.slice(0, 0, last * length).view({last, length}),
        .of_table = columns.slice(0, 0, last)},
       {.of_whole = rest,
        .of_table = columns[last].slice(0, 0, rest.numel())}}};
}

void gather_pieces(const Group& group, std::span<const at::Tensor> wholes,
                   int64_t bucket_bytes) {
  const c10::NoGradGuard no_grad;
  std::deque<TableGather> under_way;
  while (!wholes.empty() || !under_way.empty()) {
    if (wholes.empty() || under_way.size() == kTablesUnderWay) {
      under_way.front().finish();
      under_way.pop_front();
    } else {
      const size_t count = count_for_table(wholes, bucket_bytes);
      under_way.emplace_back(group, wholes.first(count));
      wholes = wholes.subspan(count);
    }
  }
}

}  // namespace levin::detail
