// The data of the image examples: Fashion-MNIST from the folder in data.path,
// or else the embedded digits, enlarged to the same 28x28.
#pragma once

#include <levin/levin.h>

class Images : public levin::DataModule {
 public:
  explicit Images(const levin::Options& options)
      : batch_size_(options.get("batch_size", 128, levin::Range::at_least(1))) {
    const auto folder = options.find<std::filesystem::path>("path");
    if (folder) {
      train_ = read_fashion(*folder, "train");
      test_ = read_fashion(*folder, "t10k");
    } else {
      const auto parts =
          levin::random_split(read_digits(), {0.8, 0.2}, /*seed=*/0);
      train_ = parts[0];
      test_ = parts[1];
    }

    const auto parts = levin::random_split(train_, {0.95, 0.05}, /*seed=*/0);
    train_ = parts[0];
    val_ = parts[1];
  }

  std::unique_ptr<levin::Loader> train_dataloader() override {
    return loader(train_, true);
  }
  std::unique_ptr<levin::Loader> val_dataloader() override {
    return loader(val_, false);
  }
  std::unique_ptr<levin::Loader> test_dataloader() override {
    return loader(test_, false);
  }
  std::unique_ptr<levin::Loader> predict_dataloader() override {
    return test_dataloader();
  }

 private:
  static levin::Batch read_fashion(const std::filesystem::path& folder,
                                   const std::string& part) {
    const auto images =
        levin::read_idx(folder / (part + "-images-idx3-ubyte.gz"));
    const auto labels =
        levin::read_idx(folder / (part + "-labels-idx1-ubyte.gz"));
    return {{"x", images.unsqueeze(1) / 255.0}, {"y", labels.to(torch::kLong)}};
  }

  static levin::Batch read_digits() {
    const levin::Table table = levin::read_csv(DIGITS_CSV);
    const auto images =
        table.numbers_except({"label"}).view({-1, 1, 8, 8}) / 16;
    return {{"x", torch::upsample_bilinear2d(images, {28, 28},
                                             /*align_corners=*/false)},
            {"y", table.labels("label").codes}};
  }

  std::unique_ptr<levin::Loader> loader(const levin::Batch& fields,
                                        bool shuffle) const {
    return std::make_unique<levin::TensorLoader>(
        fields,
        levin::LoaderOptions{.batch_size = batch_size_, .shuffle = shuffle});
  }

  int batch_size_;
  levin::Batch train_, val_, test_;
};
