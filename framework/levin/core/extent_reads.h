#pragma once

#include <cstdint>

namespace levin::detail {

/// How often Batch::extent() has given an extent to this thread. It tells a
/// compiled step whether batches that differ only in their extents can share a
/// plan.
int64_t extent_reads();

/// What is read while it lives does not count.
class UncountedExtentReads {
 public:
  UncountedExtentReads() = default;
  UncountedExtentReads(const UncountedExtentReads&) = delete;
  UncountedExtentReads& operator=(const UncountedExtentReads&) = delete;
  ~UncountedExtentReads();

 private:
  int64_t before_ = extent_reads();
};

}  // namespace levin::detail
