#include "named_data.h"

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/samplers.h>
#include <levin/data/tensor_loader.h>

namespace levin::tool {
namespace {

/// NumPy's numbers are float64 or int32 as often as not, where a model and its
/// losses take float32 and int64.
class ConvertingLoader final : public Loader {
 public:
  ConvertingLoader(std::unique_ptr<Loader> loader,
                   std::function<at::ScalarType()> float_type)
      : loader_(std::move(loader)), float_type_(std::move(float_type)) {}

  NextBatch open(const Pass& pass) const override {
    return [next = loader_->open(pass), type = float_type_()] {
      std::optional<Batch> batch = next();
      if (batch) {
        convert(*batch, type);
      }
      return batch;
    };
  }

  std::optional<int64_t> size() const override { return loader_->size(); }
  std::optional<int64_t> batch_size() const override {
    return loader_->batch_size();
  }
  std::string describe_order() const override {
    return loader_->describe_order();
  }

 private:
  static void convert(Batch& batch, at::ScalarType float_type) {
    for (const auto& [name, field] : batch.fields()) {
      if (field.is_floating_point()) {
        batch.set(name, field.to(float_type));
      } else if (at::isIntegralType(field.scalar_type(),
                                    /*includeBool=*/false)) {
        batch.set(name, field.to(at::kLong));
      }
    }
  }

  std::unique_ptr<Loader> loader_;
  std::function<at::ScalarType()> float_type_;
};

SplitReader reader_for(const Options& data) {
  if (!data.contains("name")) {
    data["name"].fail(
        R"(is missing. Expected "arrays", "csv" or "image_folder")");
  }

  const std::string name =
      data.choice("name", {"arrays", "csv", "image_folder"});
  if (name == "image_folder") {
    return image_folder_reader(data["options"]);
  }
  return name == "csv" ? csv_reader(data["options"])
                       : array_reader(data["options"]);
}

}  // namespace

LoaderOptions with_balanced_classes(LoaderOptions options,
                                    const at::Tensor& labels) {
  options.sampler = weighted_sampler(balanced_weights(labels));
  return options;
}

std::unique_ptr<Loader> loader_of_fields(const Batch& fields,
                                         const std::string& place,
                                         const LoaderOptions& options,
                                         bool balances) {
  try {
    return std::make_unique<TensorLoader>(
        fields,
        balances ? with_balanced_classes(options, fields["y"]) : options);
  } catch (const Error& error) {
    throw Error(fmt::format("{}: {}", place, error.what()));
  }
}

NamedData::NamedData(const Options& data)
    : options_(data["options"]),
      read_(reader_for(data)),
      training_{.batch_size =
                    options_.get<int64_t>("batch_size", 32, Range::at_least(1)),
                .shuffle = options_.get("shuffle", true),
                .drop_last = options_.get("drop_last", false)} {}

std::unique_ptr<Loader> NamedData::loader_for(const char* split) const {
  const std::string_view name = split;
  const Split kind = name == "train"     ? Split::kTraining
                     : name == "predict" ? Split::kPrediction
                                         : Split::kEvaluation;
  const LoaderOptions in_order{.batch_size = training_.batch_size};
  return std::make_unique<ConvertingLoader>(
      read_(options_[split], kind == Split::kTraining ? training_ : in_order,
            kind),
      float_type);
}

std::unique_ptr<Loader> NamedData::first_loader_among(
    const std::vector<const char*>& splits) const {
  for (const char* split : splits) {
    if (!options_[split].has_value()) {
      continue;
    }
    if (split != splits.front()) {
      detail::notice(fmt::format(R"(the data has no "{}", so its "{}" is used)",
                                 splits.front(), split));
    }
    return loader_for(split);
  }
  return nullptr;
}

std::unique_ptr<Loader> NamedData::train_dataloader() {
  return loader_for("train");
}

std::unique_ptr<Loader> NamedData::val_dataloader() {
  return first_loader_among({"val"});
}

std::unique_ptr<Loader> NamedData::test_dataloader() {
  return first_loader_among({"test", "val"});
}

std::unique_ptr<Loader> NamedData::predict_dataloader() {
  return first_loader_among({"predict", "test", "val"});
}

}  // namespace levin::tool
