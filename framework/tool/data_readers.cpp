// The data "csv" and "image_folder".
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/csv.h>
#include <levin/images.h>
#include <levin/support/text.h>

#include "named_data.h"

namespace levin::tool {
namespace {

using DataPath = std::filesystem::path;

void check_paths(const Options& options) {
  for (const char* split : kSplitKeys) {
    const auto path = options.find<DataPath>(split);
    if (std::error_code ignored;
        path && !std::filesystem::exists(*path, ignored)) {
      options[split].fail(
          fmt::format("there is no file or folder \"{}\"", path->string()));
    }
  }
}

/// A prediction has a column for each class, and no header.
void tell_classes(const detail::Names& classes) {
  if (!classes.empty()) {
    detail::notice("the classes, from 0 on, are " +
                   detail::quoted_list(classes));
  }
}

std::optional<char> read_letter(const Options& value) {
  if (!value.has_value()) {
    return std::nullopt;
  }
  const auto text = value.as<std::string>();
  if (text.size() != 1) {
    value.fail(fmt::format("expected one character, found \"{}\"", text));
  }
  return text.front();
}

/// The training file decides which columns there are and how classes are
/// numbered, so the other files may have their columns in any order.
class CsvReader {
 public:
  explicit CsvReader(const Options& options)
      : format_{.delimiter = read_letter(options["delimiter"]),
                .decimal = read_letter(options["decimal"]),
                .header = options.find<bool>("header"),
                .missing = options.find<double>("missing")},
        training_file_(options.get<DataPath>("train")),
        label_(options.find<std::string>("label")),
        targets_(options.get("targets", detail::Names())),
        columns_(options.get("columns", detail::Names())),
        balances_(options.get("balance_classes", false)) {
    if (label_.has_value() != targets_.empty()) {
      options.fail(
          R"(expected either "label", the column of classes, or "targets", a list of columns of numbers)");
    }
  }

  std::unique_ptr<Loader> operator()(const Options& file,
                                     const LoaderOptions& options,
                                     Split split) {
    const auto path = file.as<DataPath>();
    const Table table = read_csv(path, format_);
    if (!classes_) {
      learn_from(path == training_file_ ? table
                                        : read_csv(training_file_, format_));
    }

    // A file to predict on need not have the answers.
    Batch fields{{"x", table.numbers(columns_, at::kDouble)}};
    if (split != Split::kPrediction ||
        std::ranges::count(table.columns(), answers().front()) > 0) {
      fields.set("y", label_ ? table.labels(*label_, *classes_).codes
                             : table.numbers(targets_, at::kDouble));
    }
    return loader_of_fields(fields, path, options,
                            balances_ && split == Split::kTraining);
  }

 private:
  detail::Names answers() const {
    return label_ ? detail::Names{*label_} : targets_;
  }

  void learn_from(const Table& training) {
    if (label_) {
      classes_ = training.labels(*label_).classes;
      tell_classes(*classes_);
    } else {
      training.numbers(targets_);  // says which one is missing
      classes_.emplace();
    }

    if (columns_.empty()) {
      std::ranges::copy_if(training.columns(), std::back_inserter(columns_),
                           [&](const std::string& name) {
                             return !name.empty() &&
                                    std::ranges::count(answers(), name) == 0;
                           });
    }
  }

  CsvOptions format_;
  DataPath training_file_;
  std::optional<std::string> label_;
  detail::Names targets_;
  detail::Names columns_;
  bool balances_;
  std::optional<detail::Names> classes_;
};

}  // namespace

SplitReader csv_reader(const Options& options) {
  CsvReader reader(options);
  check_paths(options);
  return reader;
}

#ifdef LEVIN_HAS_IMAGES

SplitReader image_folder_reader(const Options& options) {
  const ImageTransform for_evaluation = image_transform(options["transforms"]);
  const ImageTransform for_training =
      options["train_transforms"].has_value()
          ? image_transform(options["train_transforms"])
          : for_evaluation;
  const ImageMode mode = options.choice("mode", {"rgb", "gray"}) == "rgb"
                             ? ImageMode::kRgb
                             : ImageMode::kGray;
  const int workers = options.get("num_workers", 2, Range::between(0, 1024));
  const bool balances = options.get("balance_classes", false);
  const auto training_folder = options.get<DataPath>("train");
  check_paths(options);

  return [=, training = std::optional<ImageFolder>()](const Options& files,
                                                      LoaderOptions batching,
                                                      Split split) mutable {
    if (!training) {
      tell_classes(training.emplace(training_folder).classes);
    }
    const bool is_training = split == Split::kTraining;
    const ImageFolder folder =
        is_training ? *training
                    : ImageFolder(files.as<DataPath>(), training->classes);
    if (balances && is_training) {
      batching =
          with_balanced_classes(batching, at::tensor(folder.labels, at::kLong));
    }
    return std::make_unique<DatasetLoader>(
        folder.dataset(is_training ? for_training : for_evaluation, mode),
        DatasetLoaderOptions{.batch_size = batching.batch_size,
                             .shuffle = batching.shuffle,
                             .drop_last = batching.drop_last,
                             .num_workers = workers,
                             .sampler = batching.sampler});
  };
}

#else

SplitReader image_folder_reader(const Options& options) {
  options.fail(
      "this Levin was built without libjpeg, so it cannot read images");
}

#endif

}  // namespace levin::tool
