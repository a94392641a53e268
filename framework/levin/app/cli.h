#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/data/data_module.h>
#include <levin/loader/registry.h>
#include <levin/train/trainable.h>

namespace levin {

namespace detail {

struct Program {
  std::function<std::shared_ptr<Trainable>(const Options&, const DataModule&)>
      make_model;
  std::function<std::shared_ptr<DataModule>(const Options&)> make_data;
  Registry registry;

  /// The commands whose loader the data module does not override.
  std::vector<std::string> commands_without_data;

  /// Unset, the export command records predict_step.
  std::function<void(Trainable&, const Batch& example,
                     const std::filesystem::path&)>
      write_onnx{};
};

LEVIN_API int run_cli(int argc, const char* const* argv,
                      const Program& program);

template <typename T>
std::shared_ptr<T> make_from(const Options& options) {
  if constexpr (std::constructible_from<T, const Options&>) {
    return std::make_shared<T>(options);
  } else {
    return std::make_shared<T>();
  }
}

template <typename Model, typename Data>
std::shared_ptr<Model> make_model(const Options& options,
                                  const DataModule& data) {
  if constexpr (std::constructible_from<Model, const Options&, const Data&>) {
    return std::make_shared<Model>(options, static_cast<const Data&>(data));
  } else {
    return make_from<Model>(options);
  }
}

/// Whether a method is DataModule's own, which gives no loader.
template <typename Method>
concept IsDefaultLoader =
    std::same_as<Method, decltype(&DataModule::test_dataloader)> ||
    std::same_as<Method, decltype(&DataModule::test_dataloaders)>;

// An override that is private or overloaded cannot be named, so it counts too.
template <typename Data>
std::vector<std::string> commands_without_data() {
  std::vector<std::string> commands;
  if constexpr (requires {
                  requires IsDefaultLoader<decltype(&Data::val_dataloader)>;
                  requires IsDefaultLoader<decltype(&Data::val_dataloaders)>;
                }) {
    commands.emplace_back("validate");
  }
  if constexpr (requires {
                  requires IsDefaultLoader<decltype(&Data::test_dataloader)>;
                  requires IsDefaultLoader<decltype(&Data::test_dataloaders)>;
                }) {
    commands.emplace_back("test");
  }
  if constexpr (requires {
                  requires IsDefaultLoader<decltype(&Data::predict_dataloader)>;
                }) {
    commands.emplace_back("predict");
  }
  return commands;
}

}  // namespace detail

/// A whole main():
///
///   prog fit|validate|test|predict|export|find-lr... --config a.json
///        [--config b.json] [--trainer.max_epochs=3] [--print-config] [--output
///        FILE]
///
/// Model and Data are constructed from the config's "model" and "data" objects,
/// and must read their keys there and then. A Model whose shape depends on the
/// data takes the Data as a second argument. Returns the exit status: 0, 1
/// after an error, 2 for wrong usage, or 128 plus the signal that stopped it.
template <std::derived_from<Trainable> Model,
          std::derived_from<DataModule> Data>
int cli(int argc, const char* const* argv, const Registry& registry = {}) {
  return detail::run_cli(
      argc, argv,
      {.make_model = detail::make_model<Model, Data>,
       .make_data = detail::make_from<Data>,
       .registry = registry,
       .commands_without_data = detail::commands_without_data<Data>()});
}

}  // namespace levin
