// The config's "data": a kind of data, chosen by name.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include <levin/core/options.h>
#include <levin/data/data_module.h>

namespace levin::tool {

enum class Split : uint8_t { kTraining, kEvaluation, kPrediction };

/// Makes a loader for one split. `files` is the config's value for it.
using SplitReader = std::function<std::unique_ptr<Loader>(
    const Options& files, const LoaderOptions& options, Split split)>;

/// The keys of the data's options that name files.
constexpr std::array kSplitKeys = {"train", "val", "test", "predict"};

/// Each reads its own keys of the data's options at once, and checks that the
/// files are there, so that a wrong path shows before any command has run. It
/// reads the files only later.
SplitReader array_reader(const Options& options);
SplitReader csv_reader(const Options& options);
SplitReader image_folder_reader(const Options& options);

/// The same options, with the sampler that "balance_classes" asks for.
LoaderOptions with_balanced_classes(LoaderOptions options,
                                    const at::Tensor& labels);

/// A TensorLoader whose errors name `place`.
std::unique_ptr<Loader> loader_of_fields(const Batch& fields,
                                         const std::string& place,
                                         const LoaderOptions& options,
                                         bool balances);

class NamedData final : public DataModule {
 public:
  explicit NamedData(const Options& data);

  std::unique_ptr<Loader> train_dataloader() override;
  std::unique_ptr<Loader> val_dataloader() override;
  std::unique_ptr<Loader> test_dataloader() override;
  std::unique_ptr<Loader> predict_dataloader() override;

  /// Says which type the floating-point fields are converted to.
  std::function<at::ScalarType()> float_type;

 private:
  std::unique_ptr<Loader> loader_for(const char* split) const;
  std::unique_ptr<Loader> first_loader_among(
      const std::vector<const char*>& splits) const;

  Options options_;
  SplitReader read_;
  LoaderOptions training_;
};

}  // namespace levin::tool
