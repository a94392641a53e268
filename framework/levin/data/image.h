#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include <levin/core/api.h>
#include <levin/core/tensor.h>

namespace levin {

/// Lays [N, C, H, W] images out as one [C, H', W'] image, with a thin border.
LEVIN_API at::Tensor image_grid(const at::Tensor& images, int64_t columns);

/// `image` is [H, W] or [C, H, W] with 1 to 4 channels, as uint8 or as floats
/// from 0 to 1.
LEVIN_API void write_png(const std::filesystem::path& path,
                         const at::Tensor& image);

namespace detail {
std::string encode_png(const at::Tensor& image);
}

}  // namespace levin
