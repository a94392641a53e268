#include <algorithm>
#include <set>

#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/images.h>
#include <levin/support/text.h>

namespace levin {
namespace {

namespace fs = std::filesystem;

/// What file managers, notebooks and zip files leave behind.
bool is_hidden(const fs::path& path) {
  const std::string name = path.filename();
  return name.starts_with('.') || name == "__MACOSX";
}

struct Listing {
  std::vector<fs::path> images;
  std::vector<fs::path> folders;
};

/// Images in other formats are counted, so that they do not vanish unnoticed.
Listing list_folder(const fs::path& folder, detail::Names& passed_over) {
  static const std::set<std::string> readable = {".jpg", ".jpeg", ".jfif",
                                                 ".png"};
  static const std::set<std::string> unreadable = {".avif", ".bmp",  ".gif",
                                                   ".heic", ".pgm",  ".ppm",
                                                   ".tif",  ".tiff", ".webp"};

  Listing listing;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const std::string extension =
        detail::lowercase(entry.path().extension().string());
    if (is_hidden(entry.path())) {
      continue;
    }

    if (entry.is_directory()) {
      listing.folders.push_back(entry.path());
    } else if (readable.contains(extension)) {
      listing.images.push_back(entry.path());
    } else if (unreadable.contains(extension)) {
      passed_over.push_back(entry.path());
    }
  }
  std::ranges::sort(listing.images);
  std::ranges::sort(listing.folders);
  return listing;
}

void collect_images(const fs::path& folder, std::vector<fs::path>& images,
                    detail::Names& passed_over) {
  const Listing listing = list_folder(folder, passed_over);
  images.insert(images.end(), listing.images.begin(), listing.images.end());
  for (const fs::path& inner : listing.folders) {
    collect_images(inner, images, passed_over);
  }
}

}  // namespace

ImageFolder::ImageFolder(const fs::path& root,
                         std::vector<std::string> known_classes) try
    : classes(std::move(known_classes)) {
  detail::Names passed_over;
  const Listing top = list_folder(root, passed_over);
  if (top.folders.empty()) {
    files = top.images;
  } else if (!top.images.empty()) {
    throw Error(
        fmt::format("{}: lies beside the folders of the classes, expected it "
                    "in one of them",
                    top.images.front().string()));
  }

  const bool finds_classes = classes.empty();
  for (const fs::path& folder : top.folders) {
    if (finds_classes) {
      classes.push_back(folder.filename());
    }
    const auto place = std::ranges::find(classes, folder.filename().string());
    if (place == classes.end()) {
      throw Error(fmt::format(
          "{}: {}", root.string(),
          detail::no_such("class", folder.filename().string(), classes)));
    }
    collect_images(folder, files, passed_over);
    if (finds_classes && files.size() == labels.size()) {
      detail::warn(folder.string() +
                   ": holds no images, but counts as a class");
    }
    labels.resize(files.size(), place - classes.begin());
  }

  if (!passed_over.empty()) {
    detail::warn(fmt::format(
        "{}: {} images are left out, because they are neither JPEG nor PNG: {}",
        root.string(), passed_over.size(), detail::quoted_list(passed_over)));
  }
  if (files.empty()) {
    throw Error(root.string() + ": holds no JPEG or PNG files");
  }
} catch (const fs::filesystem_error& error) {
  throw Error(fmt::format("{}: cannot be listed: {}", error.path1().string(),
                          error.code().message()));
}

Dataset ImageFolder::dataset(ImageTransform transform, ImageMode mode) const {
  const auto get = [files = files, labels = labels, mode,
                    transform = std::move(transform)](
                       int64_t index, at::Generator& generator) {
    const at::Tensor image = read_image(files.at(index), mode);

    Batch sample;
    try {
      sample.set("x", transform ? transform(image, generator) : image);
    } catch (const std::exception& error) {
      throw Error(
          fmt::format("{}: {}", files[index].string(), message_of(error)));
    }
    if (!labels.empty()) {
      sample.set("y", at::scalar_tensor(labels.at(index), at::kLong));
    }
    return sample;
  };
  return {.size = std::ssize(files), .get = get};
}

}  // namespace levin
