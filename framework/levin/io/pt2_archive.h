// The zip file that torch.export.save writes. It holds a graph as JSON, and raw
// tensors with an index.
#pragma once

#include <cstdint>
#include <string>

#include <levin/io/torch_archive.h>

namespace levin::detail {

inline bool is_pt2(TorchArchive& archive) {
  return archive.has_record("archive_format");
}

/// The type that a .pt2 file means by a number.
at::ScalarType pt2_scalar_type(int64_t code);

/// The JSON of the archive's one program.
std::string read_pt2_program(TorchArchive& archive);

/// The Python model's state_dict(). Tied weights are one tensor, and each
/// requires a gradient if it did in Python.
NamedTensors read_pt2_weights(TorchArchive& archive);

/// The other tensors that the program uses: constants, and buffers that are not
/// persistent.
NamedTensors read_pt2_constants(TorchArchive& archive);

}  // namespace levin::detail
