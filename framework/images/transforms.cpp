// Each transform draws the same random numbers as torchvision's, in the same
// order, so one seed gives both the same result.
#include <array>
#include <cmath>
#include <map>

#include <ATen/ops/_upsample_bicubic2d_aa.h>
#include <ATen/ops/_upsample_bilinear2d_aa.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/upsample_nearest2d.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/images.h>
#include <levin/support/text.h>

namespace levin {
namespace {

struct ImageSize {
  int64_t height;
  int64_t width;

  static ImageSize of(const at::Tensor& image) {
    return {.height = image.size(1), .width = image.size(2)};
  }
};

/// Python's round(), which takes a half to the even number.
int64_t rounded(double value) {
  return std::llrint(value);
}

template <typename T>
std::array<T, 2> read_pair(const Options& value, const Range& range) {
  const auto list = value.as<std::vector<T>>(range);
  if (list.size() != 2) {
    value.fail(fmt::format("expected two numbers, found {}", list.size()));
  }
  return {list[0], list[1]};
}

ImageSize read_size(const Options& size) {
  constexpr auto kRange = Range::between(1, 1 << 16);
  if (size.type() == Options::Type::kList) {
    const auto [height, width] = read_pair<int64_t>(size, kRange);
    return {.height = height, .width = width};
  }
  const auto side = size.as<int64_t>(kRange);
  return {.height = side, .width = side};
}

std::array<double, 2> read_interval(const Options& options, const char* key,
                                    const std::vector<double>& usual) {
  const auto given = options.get(key, usual, Range::above(0));
  if (given.size() != 2 || given[0] > given[1]) {
    options[key].fail("expected the lowest and the highest value");
  }
  return {given[0], given[1]};
}

std::string read_interpolation(const Options& options) {
  return options.choice("interpolation", {"bilinear", "bicubic", "nearest"});
}

at::Tensor as_float(const at::Tensor& image) {
  if (image.is_floating_point()) {
    return image.to(at::kFloat);
  }
  const double white = image.scalar_type() == at::kUInt16 ? 65535 : 255;
  return image.contiguous().to(at::kFloat).mul_(1 / white);
}

at::Tensor cropped(const at::Tensor& image, int64_t top, int64_t left,
                   ImageSize size) {
  return image.narrow(1, top, size.height).narrow(2, left, size.width);
}

at::Tensor resized(const at::Tensor& image, ImageSize size,
                   const std::string& interpolation) {
  if (image.size(1) == size.height && image.size(2) == size.width) {
    return image;
  }

  // The vectorised kernel for bytes wants the channels last.
  const at::Tensor batch =
      image.permute({1, 2, 0}).contiguous().unsqueeze(0).permute({0, 3, 1, 2});
  const std::array to = {size.height, size.width};
  if (interpolation == "nearest") {
    return at::upsample_nearest2d(batch, at::IntArrayRef(to))[0];
  }
  return interpolation == "bicubic"
             ? at::_upsample_bicubic2d_aa(batch, at::IntArrayRef(to), false)[0]
             : at::_upsample_bilinear2d_aa(batch, at::IntArrayRef(to),
                                           false)[0];
}

int64_t draw_up_to(int64_t most, at::Generator& generator) {
  return at::randint(0, most + 1, {1}, generator, at::kLong).item<int64_t>();
}

ImageTransform make_resize(const Options& options) {
  const bool is_shorter_side = options["size"].type() != Options::Type::kList;
  return [is_shorter_side, size = read_size(options["size"]),
          interpolation = read_interpolation(options)](const at::Tensor& image,
                                                       at::Generator&) {
    const auto [height, width] = ImageSize::of(image);
    const int64_t shorter = std::min(height, width);
    const ImageSize scaled{.height = size.height * height / shorter,
                           .width = size.width * width / shorter};
    return resized(image, is_shorter_side ? scaled : size, interpolation);
  };
}

ImageTransform make_center_crop(const Options& options) {
  return [size = read_size(options["size"])](at::Tensor image, at::Generator&) {
    const int64_t rows = std::max<int64_t>(size.height - image.size(1), 0);
    const int64_t columns = std::max<int64_t>(size.width - image.size(2), 0);
    if (rows + columns > 0) {
      image = at::constant_pad_nd(
          image, {columns / 2, (columns + 1) / 2, rows / 2, (rows + 1) / 2});
    }
    return cropped(
        image, rounded(0.5 * static_cast<double>(image.size(1) - size.height)),
        rounded(0.5 * static_cast<double>(image.size(2) - size.width)), size);
  };
}

ImageTransform make_random_crop(const Options& options) {
  return
      [size = read_size(options["size"]),
       border = options.get<int64_t>("padding", 0, Range::between(0, 1 << 16))](
          const at::Tensor& image, at::Generator& generator) {
        const at::Tensor framed =
            at::constant_pad_nd(image, {border, border, border, border});
        const int64_t rows = framed.size(1) - size.height;
        const int64_t columns = framed.size(2) - size.width;
        if (rows < 0 || columns < 0) {
          throw Error(
              fmt::format("random_crop: the image is {}, expected at least "
                          "[{}, {}]. Resize it first",
                          detail::describe(framed), size.height, size.width));
        }

        const int64_t top = rows > 0 ? draw_up_to(rows, generator) : 0;
        const int64_t left = columns > 0 ? draw_up_to(columns, generator) : 0;
        return cropped(framed, top, left, size);
      };
}

/// A part of a random area and aspect ratio. If none fits in ten tries, it is
/// the largest central part whose ratio is allowed.
at::Tensor random_part(const at::Tensor& image, std::array<double, 2> scale,
                       std::array<double, 2> ratio, at::Generator& generator) {
  const auto [height, width] = ImageSize::of(image);
  const auto draw = [&](double low, double high) {
    return at::empty({1}, at::kFloat).uniform_(low, high, generator);
  };
  const auto log_of = [](double value) {
    return std::log(static_cast<float>(value));
  };

  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(height * width) *
                        detail::value_of(draw(scale[0], scale[1]));
    const double aspect =
        detail::value_of(draw(log_of(ratio[0]), log_of(ratio[1])).exp());
    const ImageSize part{.height = rounded(std::sqrt(area / aspect)),
                         .width = rounded(std::sqrt(area * aspect))};
    if (part.width > 0 && part.width <= width && part.height > 0 &&
        part.height <= height) {
      const int64_t top = draw_up_to(height - part.height, generator);
      return cropped(image, top, draw_up_to(width - part.width, generator),
                     part);
    }
  }

  const ImageSize part{
      .height = std::clamp<int64_t>(
          rounded(static_cast<double>(width) / ratio[0]), 1, height),
      .width = std::clamp<int64_t>(
          rounded(static_cast<double>(height) * ratio[1]), 1, width)};
  return cropped(image, (height - part.height) / 2, (width - part.width) / 2,
                 part);
}

ImageTransform make_random_resized_crop(const Options& options) {
  return [size = read_size(options["size"]),
          scale = read_interval(options, "scale", {0.08, 1}),
          ratio = read_interval(options, "ratio", {3.0 / 4, 4.0 / 3}),
          interpolation = read_interpolation(options)](
             const at::Tensor& image, at::Generator& generator) {
    return resized(random_part(image, scale, ratio, generator), size,
                   interpolation);
  };
}

template <int64_t kDimension>
ImageTransform make_random_flip(const Options& options) {
  return [probability = options.get("p", 0.5, Range::between(0, 1))](
             const at::Tensor& image, at::Generator& generator) {
    const bool flips =
        detail::value_of(at::rand({1}, generator, at::kFloat)) < probability;
    return flips ? image.contiguous().flip(kDimension) : image;
  };
}

ImageTransform make_normalize(const Options& options) {
  const auto per_channel = [&](const char* key, const Range& range) {
    return at::tensor(options[key].as<std::vector<float>>(range), at::kFloat)
        .view({-1, 1, 1});
  };
  return [mean = per_channel("mean", {}),
          spread = per_channel("std", Range::above(0))](const at::Tensor& image,
                                                        at::Generator&) {
    for (const at::Tensor& values : {mean, spread}) {
      if (values.numel() != 1 && values.numel() != image.size(0)) {
        throw Error(fmt::format(
            "normalize: has values for {} channels, but the image is {}",
            values.numel(), detail::describe(image)));
      }
    }
    return as_float(image).sub(mean).div_(spread);
  };
}

ImageTransform make_transform(const Options& entry) {
  static const std::map<std::string, ImageTransform (*)(const Options&)>
      makers = {{"resize", make_resize},
                {"center_crop", make_center_crop},
                {"random_crop", make_random_crop},
                {"random_resized_crop", make_random_resized_crop},
                {"random_horizontal_flip", make_random_flip<2>},
                {"random_vertical_flip", make_random_flip<1>},
                {"normalize", make_normalize}};

  const auto name = entry.get<std::string>("name");
  if (!makers.contains(name)) {
    detail::Names names;
    for (const auto& [known, maker] : makers) {
      names.push_back(known);
    }
    entry["name"].fail(detail::no_such("transform", name, names));
  }

  ImageTransform transform = makers.at(name)(entry["options"]);
  entry.reject_unknown_keys();
  return transform;
}

}  // namespace

ImageTransform image_transform(const Options& list) {
  std::vector<ImageTransform> steps;
  for (const Options& entry : list.items()) {
    steps.push_back(make_transform(entry));
  }

  return [steps](const at::Tensor& original, at::Generator& generator) {
    if (original.dim() != 3 || original.numel() == 0) {
      throw Error("expected an image as [C, H, W], found " +
                  detail::describe(original));
    }

    // Few of LibTorch's operators take 16 bits.
    at::Tensor image =
        original.scalar_type() == at::kUInt16 ? as_float(original) : original;
    for (const ImageTransform& step : steps) {
      image = step(image, generator);
    }
    return as_float(image);
  };
}

}  // namespace levin
