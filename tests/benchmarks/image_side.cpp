// Levin's side of the images row: bench_images FOLDER BATCH_SIZE WORKERS
#include <levin/core/error.h>
#include <levin/images.h>

#include "turns.h"

constexpr std::string_view kTransforms = R"([
  {"name": "random_resized_crop", "options": {"size": 224}},
  {"name": "random_horizontal_flip"},
  {"name": "normalize", "options": {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}}])";

int main(int argc, char** argv) try {
  if (argc != 4) {
    throw levin::Error("expected a folder and two numbers. Use ./dev bench");
  }
  const levin::DatasetLoader loader(
      levin::ImageFolder(argv[1]).dataset(
          levin::image_transform(levin::Options::parse(kTransforms))),
      {.batch_size = std::stoi(argv[2]),
       .shuffle = true,
       .num_workers = std::stoi(argv[3])});

  bench::Turns turns;
  for (int64_t epoch = 0;; ++epoch) {
    double total = 0;
    for (auto next = loader.open({.epoch = epoch});
         const auto batch = next();) {
      total += (*batch)["x"]
                   .slice(2, 0, {}, 32)
                   .slice(3, 0, {}, 32)
                   .mean()
                   .item<double>();
      turns.step_done();
    }
    if (!turns.epoch_done(-total /
                          static_cast<double>(loader.size().value()))) {
      return 0;
    }
  }
} catch (const std::exception& error) {
  std::cerr << levin::message_of(error) << '\n';
  return 1;
}
