#include <array>

#include <ATen/ceil_div.h>
#include <ATen/ops/constant_pad_nd.h>
#include <fmt/format.h>
#include <png.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/data/image.h>
#include <levin/operators.h>
#include <levin/support/file.h>

namespace levin {

at::Tensor image_grid(const at::Tensor& images, int64_t columns) {
  if (images.dim() != 4 || columns < 1) {
    throw Error(
        fmt::format("image_grid: expected [N, C, H, W] and at least one "
                    "column, found {} and {}",
                    detail::describe(images), columns));
  }
  const int64_t rows = at::ceil_div(images.size(0), columns);
  const int64_t blanks = (rows * columns) - images.size(0);

  const auto cells =
      at::constant_pad_nd(images.detach(), {1, 1, 1, 1, 0, 0, 0, blanks});
  return cells.unflatten(0, {rows, columns})
      .permute({2, 0, 3, 1, 4})
      .reshape({cells.size(1), rows * cells.size(2), columns * cells.size(3)});
}

std::string detail::encode_png(const at::Tensor& image) {
  at::Tensor pixels = image.dim() == 2 ? image.unsqueeze(0) : image;
  if (pixels.dim() != 3 || pixels.size(0) > 4 || pixels.numel() == 0) {
    throw Error(
        fmt::format("expected an image as [H, W] or [C, H, W] with 1 to 4 "
                    "channels, found {}",
                    describe(image)));
  }
  if (pixels.is_floating_point()) {
    pixels = (pixels.to(at::kFloat).nan_to_num() * 255).round();
  }
  pixels = pixels.clamp(0, 255).to(at::kByte);

  constexpr std::array<png_uint_32, 4> kFormats = {
      PNG_FORMAT_GRAY, PNG_FORMAT_GA, PNG_FORMAT_RGB, PNG_FORMAT_RGBA};
  png_image header{};
  header.version = PNG_IMAGE_VERSION;
  header.format = kFormats.at(pixels.size(0) - 1);
  header.height = static_cast<png_uint_32>(pixels.size(1));
  header.width = static_cast<png_uint_32>(pixels.size(2));

  const std::string rows = bytes_of(pixels.permute({1, 2, 0}));
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(header);
  std::string png(size, '\0');
  if (png_image_write_to_memory(&header, png.data(), &size,
                                /*convert_to_8_bit=*/0, rows.data(),
                                /*row_stride=*/0, /*colormap=*/nullptr) == 0) {
    throw Error(fmt::format("cannot write the image {} as a PNG: {}",
                            describe(image), header.message));
  }
  png.resize(size);
  return png;
}

void write_png(const std::filesystem::path& path, const at::Tensor& image) {
  detail::make_folders(path.parent_path());
  detail::write_file(path, detail::encode_png(image));
}

}  // namespace levin
