#pragma once

#include <levin/core/api.h>
#include <levin/core/options.h>
#include <levin/core/tensor.h>

namespace levin {

/// The tensors whose names match `patterns`: one shell pattern such as
/// "encoder.*.weight", or a list of them. A pattern that matches nothing is
/// an error at its place in the config.
LEVIN_API NamedTensors select_by_name(const NamedTensors& tensors,
                                      const Options& patterns);

}  // namespace levin
