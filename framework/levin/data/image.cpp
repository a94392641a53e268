#include <array>

#include <ATen/ops/constant_pad_nd.h>
#include <fmt/format.h>
#include <zlib.h>

#include <levin/core/error.h>
#include <levin/core/file.h>
#include <levin/core/tensors.h>
#include <levin/data/image.h>
#include <levin/operators.h>

namespace levin {
namespace {

std::string big_endian(uint64_t value) {
  return {static_cast<char>(value >> 24), static_cast<char>(value >> 16),
          static_cast<char>(value >> 8), static_cast<char>(value)};
}

std::string png_chunk(std::string_view type, const std::string& contents) {
  const std::string body = std::string(type) + contents;
  const auto crc =
      ::crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  return big_endian(contents.size()) + body + big_endian(crc);
}

std::string deflated(const std::string& bytes) {
  uLongf size = ::compressBound(bytes.size());
  std::string packed(size, '\0');
  if (::compress(reinterpret_cast<Bytef*>(packed.data()), &size,
                 reinterpret_cast<const Bytef*>(bytes.data()),
                 bytes.size()) != Z_OK) {
    throw Error("cannot compress an image: out of memory");
  }
  packed.resize(size);
  return packed;
}

}  // namespace

at::Tensor image_grid(const at::Tensor& images, int64_t columns) {
  if (images.dim() != 4 || columns < 1) {
    throw Error(
        fmt::format("image_grid: expected [N, C, H, W] and at least one "
                    "column, found {} and {}",
                    detail::describe(images), columns));
  }
  const int64_t rows = (images.size(0) + columns - 1) / columns;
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

  // Grey, grey with alpha, RGB and RGBA.
  constexpr std::array<char, 4> kColourTypes = {0, 4, 2, 6};
  const std::string header =
      big_endian(pixels.size(2)) + big_endian(pixels.size(1)) +
      std::string{8, kColourTypes.at(pixels.size(0) - 1), 0, 0, 0};

  // Each row starts with a zero, which says that it is not filtered.
  const auto rows =
      at::constant_pad_nd(pixels.permute({1, 2, 0}).flatten(1), {1, 0});
  return "\x89PNG\r\n\x1a\n" + png_chunk("IHDR", header) +
         png_chunk("IDAT", deflated(bytes_of(rows))) + png_chunk("IEND", "");
}

void write_png(const std::filesystem::path& path, const at::Tensor& image) {
  detail::make_folders(path.parent_path());
  detail::write_file(path, detail::encode_png(image));
}

}  // namespace levin
