#pragma once

#include <cstdint>

#include <levin/core/api.h>
#include <levin/data/loader.h>

namespace levin {

/// Batches from tensors whose first dimension counts the samples. They may be
/// in memory, or mapped from files. A batch costs one gather per field.
class LEVIN_API TensorLoader : public Loader {
 public:
  explicit TensorLoader(Batch fields, LoaderOptions options = {});

  NextBatch open(const Pass& pass) const override;
  std::optional<int64_t> size() const override;
  std::optional<int64_t> batch_size() const override;
  std::string describe_order() const override;

 private:
  Batch fields_;
  LoaderOptions options_;
  int64_t samples_;
  int64_t batch_count_;
};

}  // namespace levin
