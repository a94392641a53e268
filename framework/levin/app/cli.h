#pragma once

#include <concepts>
#include <functional>
#include <memory>

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/data/data_module.h>
#include <levin/loader/registry.h>
#include <levin/train/trainable.h>

namespace levin {

namespace detail {

struct Program {
  std::function<std::shared_ptr<Trainable>(const Options&)> make_model;
  std::function<std::shared_ptr<DataModule>(const Options&)> make_data;
  Registry registry;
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

}  // namespace detail

/// A whole main():
///
///   prog fit|validate|test|predict... --config a.json [--config b.json]
///        [--trainer.max_epochs=3] [--print-config] [--output FILE]
///
/// Model and Data are constructed from the config's "model" and "data" objects,
/// and must read their keys there and then. Returns the exit status: 0, 1 after
/// an error, 2 for wrong usage, or 128 plus the signal that stopped the fit.
template <std::derived_from<Trainable> Model,
          std::derived_from<DataModule> Data>
int cli(int argc, const char* const* argv, const Registry& registry = {}) {
  return detail::run_cli(argc, argv,
                         {.make_model = detail::make_from<Model>,
                          .make_data = detail::make_from<Data>,
                          .registry = registry});
}

}  // namespace levin
