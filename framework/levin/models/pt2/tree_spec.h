// How Python's nested arguments and results were flattened for the graph.
#pragma once

#include <string>
#include <vector>

#include <levin/io/json.h>

namespace levin::detail::pt2 {

/// Each input as a guard spells it, such as "L['batch']['mask']".
std::vector<std::string> input_paths(const Json& graph_module);

/// Each output's place in the result, such as "logits" or "1.0".
std::vector<std::string> output_names(const Json& graph_module);

}  // namespace levin::detail::pt2
