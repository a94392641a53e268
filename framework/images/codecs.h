#pragma once

#include <cstdint>
#include <string_view>

#include <levin/core/tensor.h>

namespace levin::detail {

/// Each gives [H, W, C] as ImageMode::kUnchanged describes it.
at::Tensor decode_jpeg(std::string_view bytes);
at::Tensor decode_png(std::string_view bytes);

/// Throws for a size that is more likely to be damage than a picture.
at::Tensor empty_image(int64_t height, int64_t width, int64_t channels,
                       at::ScalarType type);

}  // namespace levin::detail
