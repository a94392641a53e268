// What an exported model computes, in a form that PyTorch's can be compared
// with.
#pragma once

#include <levin/io/safetensors.h>
#include <levin/levin.h>

namespace testing {

using levin::Batch;
using levin::Exported;
using levin::StateDict;
using torch::Tensor;

inline StateDict saved_tensors(const std::filesystem::path& file) {
  return levin::detail::read_safetensors(file).tensors;
}

inline std::vector<Tensor> inputs_in(const StateDict& saved) {
  std::vector<Tensor> inputs;
  while (saved.contains(c10::str("input/", inputs.size()))) {
    inputs.push_back(saved.tensor(c10::str("input/", inputs.size())));
  }
  return inputs;
}

/// The first rows of each, which are repeated if there are too few.
inline std::vector<Tensor> with_rows(std::vector<Tensor> inputs, int64_t rows) {
  for (Tensor& input : inputs) {
    input = input.index_select(0, torch::arange(rows) % input.size(0));
  }
  return inputs;
}

inline StateDict as_state(const Batch& batch) {
  StateDict state;
  for (const auto& [name, tensor] : batch.fields()) {
    state.set(name, tensor);
  }
  return state;
}

/// What tests/reference/exporting.py notes of a Python model.
inline StateDict behaviour_of(Exported& net, const std::vector<Tensor>& inputs,
                              const std::filesystem::path& scratch_file) {
  torch::manual_seed(0);
  const Batch outputs = net->call(inputs);
  Tensor probe = torch::zeros({});
  for (const auto& [name, output] : outputs.fields()) {
    if (output.requires_grad()) {
      probe = probe +
              (output.flatten() * torch::arange(output.numel()).cos()).sum();
    }
  }
  probe.backward();

  StateDict noted;
  noted.insert("train/", as_state(outputs));
  for (const auto& parameter : net->named_parameters()) {
    if (parameter->grad().defined()) {
      noted.set("gradient/" + parameter.key(), parameter->grad());
    }
  }

  net->eval();
  noted.insert("eval/", as_state(net->call(inputs)));
  noted.insert("single/", as_state(net->call(with_rows(inputs, 1))));

  // This comes last, so that it would show a change in eval mode too.
  levin::save_weights(*net, scratch_file);
  noted.insert("state/", saved_tensors(scratch_file));
  return noted;
}

}  // namespace testing
