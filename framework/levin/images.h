// JPEG and PNG files as training data. This is an optional part of Levin: link
// levin::images.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/data/dataset_loader.h>

namespace levin {

enum class ImageMode : uint8_t {
  /// These two drop an alpha channel, as Pillow's convert() does.
  kRgb,
  kGray,

  /// Grey or RGB, with alpha if the file has it. Palettes and CMYK become RGB.
  kUnchanged,
};

/// A JPEG or PNG file as [C, H, W], whatever its name ends in. The type is
/// uint8, or uint16 for a PNG of that depth. A damaged file is an Error.
LEVIN_API at::Tensor read_image(const std::filesystem::path& path,
                                ImageMode mode = ImageMode::kRgb);

/// It takes [C, H, W], and draws random numbers from the generator alone.
using ImageTransform = std::function<at::Tensor(const at::Tensor& image,
                                                at::Generator& generator)>;

/// torchvision's transforms, from a list such as
/// [{"name": "resize", "options": {"size": 256}}]. The result is float32, and
/// runs from 0 to 1 unless it is normalized.
LEVIN_API ImageTransform image_transform(const Options& list);

/// The images under a folder that has a subfolder for each class.
struct LEVIN_API ImageFolder {
  /// Pass the training set's classes to give another set the same labels. A
  /// folder that holds only files gives samples without labels.
  explicit ImageFolder(const std::filesystem::path& root,
                       std::vector<std::string> known_classes = {});

  /// Samples with the image as "x" and the label as "y".
  Dataset dataset(ImageTransform transform,
                  ImageMode mode = ImageMode::kRgb) const;

  /// These are sorted by name, as torchvision's ImageFolder sorts them.
  std::vector<std::string> classes;
  std::vector<std::filesystem::path> files;
  std::vector<int64_t> labels;
};

}  // namespace levin
