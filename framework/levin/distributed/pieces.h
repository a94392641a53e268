// Tensors of which each rank owns a piece, for trainer.shard_optimizer.
//
// A tensor is cut in the order of its memory. All pieces have one length but
// the last, which may be shorter.
#pragma once

#include <array>
#include <span>

#include <levin/core/group.h>

namespace levin::detail {

/// What takes the gradient of this rank's piece of a parameter. Both tensors
/// are undefined if the parameter is not cut.
struct Piece {
  at::Tensor stand_in{};

  /// The strides with which the parameter was cut. It may have others by now.
  at::Tensor layout{};
};

/// Whether it is real and dense, and long enough to give every rank a piece.
bool can_cut(const at::Tensor& whole, int ranks);

int64_t piece_length(int64_t elements, int ranks);

/// The tensor itself if it has these strides, and else a copy that has.
at::Tensor with_strides(const at::Tensor& tensor, at::IntArrayRef strides);

/// A view of this rank's piece, without autograd.
at::Tensor own_piece(const at::Tensor& whole, const Group& group);

/// Elements of a tensor, and their place in a table.
struct TableBlock {
  at::Tensor of_whole;
  at::Tensor of_table;
};

/// Views that pair all of `whole` with some columns of a table, which has a row
/// for each rank.
std::array<TableBlock, 2> table_blocks(const at::Tensor& whole,
                                       const at::Tensor& table,
                                       int64_t first_column);

/// Fills in the other ranks' pieces of these tensors. Every rank must call it.
/// Small tensors share one collective, up to `bucket_bytes` in all.
void gather_pieces(const Group& group, std::span<const at::Tensor> wholes,
                   int64_t bucket_bytes);

}  // namespace levin::detail
