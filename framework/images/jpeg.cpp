#include <array>
#include <cstdio>

#include <c10/util/ScopeExit.h>
// jerror.h needs jpeglib.h, which needs <cstdio>.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <levin/core/error.h>

#include "codecs.h"

namespace levin::detail {
namespace {

[[noreturn]] void throw_jpeg_error(j_common_ptr decoder) {
  std::array<char, JMSG_LENGTH_MAX> message{};
  decoder->err->format_message(decoder, message.data());
  throw Error(message.data());
}

/// For most damage libjpeg only warns, and makes up the missing pixels. The
/// warnings that pass here are about files that cameras and editors do write.
void handle_jpeg_message(j_common_ptr decoder, int level) {
  const int code = decoder->err->msg_code;
  const bool is_harmless =
      code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
      code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
  if (level < 0 && !is_harmless) {
    throw_jpeg_error(decoder);
  }
}

/// The files hold 255 minus each ink, as Adobe's programs write them.
at::Tensor rgb_of_cmyk(const at::Tensor& inks) {
  const at::Tensor wide = inks.to(at::kInt);
  return wide.slice(2, 0, 3)
      .mul(wide.slice(2, 3))
      .add(127)
      .floor_divide(255)
      .to(at::kByte);
}

}  // namespace

at::Tensor decode_jpeg(std::string_view bytes) {
  jpeg_error_mgr errors{};
  jpeg_decompress_struct decoder{};
  decoder.err = jpeg_std_error(&errors);
  errors.error_exit = throw_jpeg_error;
  errors.emit_message = handle_jpeg_message;

  jpeg_create_decompress(&decoder);
  const auto destroy =
      c10::make_scope_exit([&] { jpeg_destroy_decompress(&decoder); });
  jpeg_mem_src(&decoder, reinterpret_cast<const unsigned char*>(bytes.data()),
               bytes.size());
  jpeg_read_header(&decoder, TRUE);

  jpeg_calc_output_dimensions(&decoder);
  const at::Tensor pixels =
      empty_image(decoder.output_height, decoder.output_width,
                  decoder.output_components, at::kByte);
  jpeg_start_decompress(&decoder);
  while (decoder.output_scanline < decoder.output_height) {
    JSAMPROW row = pixels.data_ptr<uint8_t>() +
                   (decoder.output_scanline * pixels.stride(0));
    jpeg_read_scanlines(&decoder, &row, 1);
  }
  return decoder.out_color_space == JCS_CMYK ? rgb_of_cmyk(pixels) : pixels;
}

}  // namespace levin::detail
