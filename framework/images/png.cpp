#include <vector>

#include <c10/util/ScopeExit.h>
#include <png.h>

#include <levin/core/error.h>

#include "codecs.h"

namespace levin::detail {
namespace {

[[noreturn]] void throw_png_error(png_structp /*decoder*/,
                                  const char* message) {
  throw Error(message);
}

/// These are about colour profiles and other parts that leave the pixels alone.
void ignore_png_warning(png_structp /*decoder*/, const char* /*message*/) {}

void read_png_bytes(png_structp decoder, png_bytep into, size_t count) {
  auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(decoder));
  if (rest.size() < count) {
    throw Error("it ends too early");
  }
  rest.remove_prefix(rest.copy(reinterpret_cast<char*>(into), count));
}

}  // namespace

// libpng's simplified interface would apply the file's gamma, which Pillow and
// torchvision do not.
at::Tensor decode_png(std::string_view bytes) {
  png_structp decoder = png_create_read_struct(
      PNG_LIBPNG_VER_STRING, nullptr, throw_png_error, ignore_png_warning);
  png_infop info = png_create_info_struct(decoder);
  const auto destroy = c10::make_scope_exit(
      [&] { png_destroy_read_struct(&decoder, &info, nullptr); });

  png_set_read_fn(decoder, &bytes, read_png_bytes);
  png_read_info(decoder, info);
  png_set_expand(decoder);
  png_set_swap(decoder);
  png_set_interlace_handling(decoder);
  png_read_update_info(decoder, info);

  at::Tensor pixels = empty_image(
      png_get_image_height(decoder, info), png_get_image_width(decoder, info),
      png_get_channels(decoder, info),
      png_get_bit_depth(decoder, info) == 16 ? at::kUInt16 : at::kByte);

  std::vector<png_bytep> rows(pixels.size(0));
  for (size_t row = 0; row < rows.size(); ++row) {
    rows[row] = static_cast<png_bytep>(pixels.data_ptr()) +
                (row * png_get_rowbytes(decoder, info));
  }
  png_read_image(decoder, rows.data());
  return pixels;
}

}  // namespace levin::detail
