#include <png.h>

#include "support/testing.h"

using namespace testing;

TEST_CASE("a PNG holds the pixels that it was given, for 1 to 4 channels") {
  const int64_t channels = GENERATE(1, 2, 3, 4);
  const Tensor pixels =
      (torch::arange(channels * 2 * 3) * 11).to(torch::kByte).view({-1, 2, 3});
  const TempDir folder;
  levin::write_png(folder / "a.png", GENERATE(false, true)
                                         ? pixels.to(torch::kFloat) / 255
                                         : pixels);

  png_image file{};
  file.version = PNG_IMAGE_VERSION;
  REQUIRE(png_image_begin_read_from_file(&file, (folder / "a.png").c_str()));
  const Tensor found = torch::empty(
      {file.height, file.width, PNG_IMAGE_PIXEL_CHANNELS(file.format)},
      torch::kByte);
  REQUIRE(png_image_finish_read(&file, nullptr, found.data_ptr(), 0, nullptr));
  CHECK(found.permute({2, 0, 1}).equal(pixels));
}
