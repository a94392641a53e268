#pragma once

#include <string_view>

#include <levin/core/group.h>
#include <levin/core/options.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// Throws on every rank unless all have the same model, plugins and loops.
/// Ranks that differ would make different collective calls, and hang or mix up
/// their tensors. `call` is what this rank is about to do: "fit".
void check_ranks_match(const Group& group, std::string_view call,
                       const Options& config, const NamedTensors& weights);

}  // namespace levin::detail
