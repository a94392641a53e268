#include <algorithm>

#include <ATen/ops/cat.h>
#include <c10/core/GradMode.h>

#include <levin/core/tensors.h>
#include <levin/distributed/state_transfer.h>
#include <levin/io/safetensors.h>
#include <levin/io/tensor_encoding.h>

namespace levin::detail {
namespace {

// Small tensors are joined up to this size, so that they share one collective.
constexpr size_t kLargestChunkBytes = size_t{4} << 20;

/// The tensors have one type and one device.
void broadcast_as_one(const Group& group,
                      const std::vector<at::Tensor>& tensors, int root) {
  if (tensors.size() == 1) {
    group.broadcast(tensors.front(), root);
    return;
  }
  std::vector<at::Tensor> pieces;
  pieces.reserve(tensors.size());
  for (const auto& tensor : tensors) {
    pieces.push_back(tensor.flatten());
  }
  const auto flat = at::cat(pieces);
  group.broadcast(flat, root);

  int64_t offset = 0;
  for (const auto& tensor : tensors) {
    if (group.rank() != root) {
      tensor.copy_(flat.narrow(0, offset, tensor.numel()).view_as(tensor));
    }
    offset += tensor.numel();
  }
}

/// The ranks may store different numbers of elements, so it travels as a state.
void broadcast_sparse(const Group& group, const at::Tensor& tensor, int root) {
  StateDict own;
  if (group.rank() == root) {
    own.set("tensor", tensor);
  }
  const StateDict of_root = gather_state(group, own)[root];
  if (group.rank() != root) {
    of_root.copy_to("tensor", tensor);
  }
}

}  // namespace

std::vector<StateDict> gather_state(const Group& group, const StateDict& own) {
  if (group.size() == 1) {
    return {own};
  }
  std::vector<StateDict> states;
  for (const auto& bytes :
       group.all_gather(to_safetensors_bytes(encode_tensors(own)))) {
    states.push_back(
        decode_tensors(from_safetensors_bytes(bytes, "a rank's state")));
  }
  return states;
}

void broadcast_all(const Group& group, const NamedTensors& tensors, int root) {
  if (group.size() == 1) {
    return;
  }
  const c10::NoGradGuard no_grad;

  struct Chunk {
    std::vector<at::Tensor> tensors;
    size_t bytes = 0;
  };
  std::vector<Chunk> chunks;
  for (const auto& tensor : without_repeats(tensors).values()) {
    if (tensor.layout() != at::kStrided) {
      broadcast_sparse(group, tensor, root);
      continue;
    }
    const auto open = std::ranges::find_if(chunks, [&](const Chunk& chunk) {
      return chunk.tensors.front().options().type_equal(tensor.options()) &&
             chunk.tensors.front().device() == tensor.device() &&
             chunk.bytes + tensor.nbytes() <= kLargestChunkBytes;
    });
    Chunk& chunk = open == chunks.end() ? chunks.emplace_back() : *open;
    chunk.tensors.push_back(tensor);
    chunk.bytes += tensor.nbytes();
  }
  for (const Chunk& chunk : chunks) {
    broadcast_as_one(group, chunk.tensors, root);
  }
}

}  // namespace levin::detail
