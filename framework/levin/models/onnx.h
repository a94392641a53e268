#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include <levin/core/api.h>
#include <levin/core/batch.h>
#include <levin/core/error.h>

namespace torch::nn {
class Module;
}

namespace levin {

/// What a module is called with: x, {x, mask}, or a Batch, which also names the
/// file's inputs. The first dimension of each counts the samples.
struct ExampleInputs {
  ExampleInputs(const at::Tensor& tensor) : tensors{tensor} {}
  ExampleInputs(std::vector<at::Tensor> list) : tensors(std::move(list)) {}
  ExampleInputs(std::initializer_list<at::Tensor> list) : tensors(list) {}
  ExampleInputs(std::initializer_list<Batch::Field> fields)
      : ExampleInputs(Batch(fields)) {}

  ExampleInputs(const Batch& batch) {
    for (const auto& [name, tensor] : batch.fields()) {
      names.push_back(name);
      tensors.push_back(tensor);
    }
  }

  std::vector<at::Tensor> tensors;
  std::vector<std::string> names;
};

struct OnnxOptions {
  /// If false, the file takes only inputs of the examples' very shapes.
  bool dynamic_batch = true;
};

namespace detail {

using Forward = std::function<Batch(const Batch& inputs)>;

LEVIN_API void write_onnx(torch::nn::Module& module, const Forward& forward,
                          const ExampleInputs& example,
                          const std::filesystem::path& path,
                          const OnnxOptions& options);

/// A lone tensor is "output", and those of a tuple "output_0" and so on.
template <typename Result>
void add_named_outputs(const std::string& name, const Result& result,
                       Batch& outputs) {
  [[maybe_unused]] int index = 0;
  [[maybe_unused]] const auto add_next = [&](const auto& part) {
    add_named_outputs(name + "_" + std::to_string(index++), part, outputs);
  };

  if constexpr (std::same_as<Result, Batch>) {
    for (const auto& [field, tensor] : result.fields()) {
      outputs.set(field, tensor);
    }
  } else if constexpr (std::same_as<Result, at::Tensor>) {
    if (result.defined()) {
      outputs.set(name, result);
    }
  } else if constexpr (requires { result.begin(); }) {
    for (const auto& part : result) {
      add_next(part);
    }
  } else {
    std::apply([&](const auto&... parts) { (add_next(parts), ...); }, result);
  }
}

/// Calls whichever of these the module has: a function of several tensors, a
/// function of a Batch, or predict_step.
template <typename Model, typename... Taken>
Batch call_forward(Model& model, const Batch& inputs, const Taken&... taken) {
  constexpr size_t kMostInputs = 8;
  const auto named = [](const auto& result) {
    Batch outputs;
    add_named_outputs("output", result, outputs);
    return outputs;
  };

  if constexpr (sizeof...(taken) < kMostInputs) {
    if (sizeof...(taken) < inputs.fields().size()) {
      return call_forward(model, inputs, taken...,
                          inputs.fields()[sizeof...(taken)].second);
    }
  }
  if constexpr (sizeof...(taken) > 0 && requires { model.forward(taken...); }) {
    if (sizeof...(taken) == inputs.fields().size()) {
      return named(model.forward(taken...));
    }
  }

  if constexpr (
      requires {
        static_cast<Batch (Model::*)(const Batch&)>(&Model::forward);
      } ||
      requires {
        static_cast<at::Tensor (Model::*)(const Batch&)>(&Model::forward);
      }) {
    return named(model.forward(inputs));
  } else if constexpr (requires { model.predict_step(inputs); }) {
    return named(model.predict_step(inputs).output);
  } else {
    throw Error("export_onnx: the module has no forward() that takes " +
                std::to_string(inputs.fields().size()) + " tensor(s)");
  }
}

}  // namespace detail

/// Records the module's forward pass in eval mode, and writes it with its
/// weights as an ONNX file that takes a batch of any size. An operation that
/// has no translation is an Error that names it.
///
/// `module` is a torch::nn::Module, a holder of one, or a pointer to one.
template <typename Model>
void export_onnx(Model&& module, const ExampleInputs& example,
                 const std::filesystem::path& path,
                 const OnnxOptions& options = {}) {
  if constexpr (!std::derived_from<std::remove_cvref_t<Model>,
                                   torch::nn::Module>) {
    // Without ptr(), a const holder would only give a const module.
    if constexpr (requires { module.ptr(); }) {
      export_onnx(*module.ptr(), example, path, options);
    } else {
      export_onnx(*module, example, path, options);
    }
  } else if constexpr (requires { module.call(example.tensors); }) {
    ExampleInputs named = example;
    if (named.names.empty()) {
      for (const auto& input : module.inputs()) {
        named.names.push_back(input.name);
      }
    }
    const auto forward = [&](const Batch& inputs) {
      return module.call(ExampleInputs(inputs).tensors);
    };
    detail::write_onnx(module, forward, named, path, options);
  } else {
    const auto forward = [&](const Batch& inputs) {
      return detail::call_forward(module, inputs);
    };
    detail::write_onnx(module, forward, example, path, options);
  }
}

}  // namespace levin
