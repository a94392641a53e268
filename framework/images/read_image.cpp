#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <levin/images.h>
#include <levin/support/file.h>

#include "codecs.h"

namespace levin {
namespace {

at::Tensor decode_image(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8")) {
    return detail::decode_jpeg(bytes);
  }
  if (bytes.starts_with("\x89PNG")) {
    return detail::decode_png(bytes);
  }
  throw Error(bytes.empty() ? "it is empty" : "expected a JPEG or a PNG file");
}

/// ITU-R 601's luma, rounded as Pillow rounds it.
at::Tensor luma_of(const at::Tensor& rgb) {
  const at::Tensor wide = rgb.to(at::kLong);
  return wide.slice(0, 0, 1)
      .mul(19595)
      .add(wide.slice(0, 1, 2), 38470)
      .add(wide.slice(0, 2, 3), 7471)
      .add(1 << 15)
      .floor_divide(1 << 16)
      .to(rgb.scalar_type());
}

at::Tensor in_mode(const at::Tensor& image, ImageMode mode) {
  const bool is_gray = image.size(0) < 3;
  const at::Tensor opaque = image.slice(0, 0, is_gray ? 1 : 3);
  switch (mode) {
    case ImageMode::kRgb:
      return is_gray ? opaque.expand({3, -1, -1}).contiguous() : opaque;
    case ImageMode::kGray:
      return is_gray ? opaque : luma_of(opaque);
    default:
      return image;
  }
}

}  // namespace

at::Tensor detail::empty_image(int64_t height, int64_t width, int64_t channels,
                               at::ScalarType type) {
  constexpr int64_t kMostPixels = int64_t{1} << 28;
  if (height * width > kMostPixels || channels > 4) {
    throw Error(
        fmt::format("it claims {} by {} pixels of {} channels, expected at "
                    "most {} pixels of 4",
                    width, height, channels, kMostPixels));
  }
  return at::empty({height, width, channels}, type);
}

at::Tensor read_image(const std::filesystem::path& path, ImageMode mode) {
  const std::string bytes = detail::read_file(path);
  try {
    return in_mode(decode_image(bytes).permute({2, 0, 1}), mode);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: cannot be read as an image: {}", path.string(),
                            error.what()));
  }
}

}  // namespace levin
