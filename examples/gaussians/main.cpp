// Fits a picture with 2D Gaussians, as splatting fits a scene, and splits and
// prunes them on the way. Kill it and start it again, and it ends with the same
// bits. --data.picture=FILE.npy takes floats from 0 to 1, as [height, width,
// 3].
//
//   gaussians config.json [--data.most_gaussians=N ...]
#include <iostream>

#include "../arguments.h"
#include "gaussians.h"
#include "picture.h"

namespace {

constexpr int64_t kPixelsInBatch = 1024;
constexpr int64_t kStepsInRound = 100;

torch::Tensor load_picture(const levin::Options& data) {
  const auto file = data.find<std::filesystem::path>("picture");
  const auto picture = file ? levin::read_npy(*file) : draw_sunset(128);
  if (picture.dim() != 3 || picture.size(2) != 3 ||
      !picture.is_floating_point()) {
    data["picture"].fail(c10::str("holds ", picture.dtype(), picture.sizes(),
                                  ", expected floats as [height, width, 3]"));
  }
  return picture.to(torch::kFloat);
}

void fit(const levin::Options& config) {
  const levin::Options data = config["data"];
  const auto most = data.get<int64_t>("most_gaussians");
  const auto last_split = data.get<int64_t>("split_until_step");
  const torch::Tensor picture = load_picture(data);
  data.reject_unknown_keys();

  const levin::Batch pixels = {
      {"place", pixel_places(picture.size(0), picture.size(1))},
      {"y", picture.reshape({-1, 3})}};
  const levin::TensorLoader all_pixels(pixels, {.batch_size = kPixelsInBatch});

  torch::manual_seed(config.get<int64_t>("seed"));
  Gaussians model;
  levin::Stepper stepper(model, config);
  const auto psnr = [&] {
    return -10 * std::log10(stepper.validate(all_pixels).at("val_loss"));
  };

  // A checkpoint is saved within step(), so a resume comes back to this place.
  while (!stepper.should_stop()) {
    const int64_t step = stepper.global_step();
    if (step > 0 && step % kStepsInRound == 0) {
      std::cerr << "step " << step << ": " << model.count() << " Gaussians, "
                << psnr() << " dB\n";
      stepper.log("gaussians", static_cast<double>(model.count()));
      if (step <= last_split) {
        model.split_and_prune(stepper.run(), most);
      }
    }

    const auto rows = torch::randint(pixels.size(), {kPixelsInBatch});
    stepper.step({{"place", pixels["place"].index({rows})},
                  {"y", pixels["y"].index({rows})}});
  }

  std::vector<torch::Tensor> colours;
  for (const auto& places : pixels["place"].split(kPixelsInBatch)) {
    colours.push_back(stepper.predict({{"place", places}}).cpu());
  }
  const auto file = stepper.run().log_dir() / "gaussians.png";
  levin::write_png(
      file,
      torch::cat(colours).view_as(picture).clamp(0, 1).permute({2, 0, 1}));

  std::cout << "gaussians  " << model.count() << "\npsnr  " << psnr() << '\n';
  std::cerr << "wrote " << file.string() << '\n';
  stepper.finish();
}

}  // namespace

int main(int argc, char** argv) try {
  fit(config_from(argc, argv));
} catch (const std::exception& error) {
  std::cerr << "error: " << levin::message_of(error) << '\n';
  return 1;
}
