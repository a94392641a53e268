#pragma once

#include <torch/torch.h>

/// The middle of each pixel, as a row of (y, x) from 0 to 1.
inline torch::Tensor pixel_places(int64_t height, int64_t width) {
  return torch::cartesian_prod({(torch::arange(height) + 0.5) / height,
                                (torch::arange(width) + 0.5) / width});
}

/// A sunset over hills, as [size, size, 3].
inline torch::Tensor draw_sunset(int64_t size) {
  const auto places = pixel_places(size, size).chunk(2, 1);
  const torch::Tensor& y = places[0];
  const torch::Tensor& x = places[1];
  const auto colour = [](float red, float green, float blue) {
    return torch::tensor({red, green, blue});
  };

  auto picture = torch::lerp(colour(0.15, 0.15, 0.45), colour(1, 0.55, 0.3),
                             (y / 0.7).clamp_max(1));
  const auto paint = [&](const torch::Tensor& where,
                         const torch::Tensor& with) {
    picture = torch::where(where, with, picture);
  };
  paint(torch::hypot(y - 0.48, x - 0.62) < 0.16, colour(1, 0.92, 0.6));
  paint(y > 0.62 + (0.06 * (9 * x).sin()), colour(0.4, 0.2, 0.35));
  paint(y > 0.78 + (0.07 * ((5 * x) + 2).sin()), colour(0.1, 0.12, 0.2));
  paint((y > 0.4) & (y < 0.8) & ((x - 0.2).abs() < 0.22 * (y - 0.4)),
        colour(0.03, 0.2, 0.15));
  return picture.view({size, size, 3});
}
