// Tensors and their methods, at a tenth of torch.h's cost. For a * b include
// <levin/operators.h>, and for a function such as at::zeros <ATen/ops/zeros.h>.
#pragma once

#include <string>

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <torch/ordered_dict.h>

namespace levin {

/// What torch::nn::Module::named_parameters() returns.
using NamedTensors = torch::OrderedDict<std::string, at::Tensor>;

}  // namespace levin
