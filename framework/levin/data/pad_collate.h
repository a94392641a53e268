#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/batch.h>

namespace levin {

struct PadOptions {
  /// The fields to pad along their first dimension, each with the value that
  /// fills it. In any one sample, they must have the same length.
  std::map<std::string, double> fields;

  /// The name of the new field, a bool [B, T] that is true for the real places.
  std::string mask = "mask";

  /// The length is rounded up to a multiple of this. Fewer different lengths
  /// let a compiled step be replayed more often.
  int64_t multiple = 1;
};

/// A collate function for a DatasetLoader. It pads sequences at their end to
/// the longest of the batch, and stacks the other fields.
LEVIN_API std::function<Batch(const std::vector<Batch>&)> pad_collate(
    const PadOptions& options);

}  // namespace levin
