// The shapes for which an exported graph is the model that Python had.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include <levin/models/model_file.h>
#include <levin/models/pt2/guard.h>

namespace levin::detail::pt2 {

struct DimensionRule {
  int64_t least = 0;
  int64_t most = std::numeric_limits<int64_t>::max();

  /// Dimensions with the same symbol must be equal. A static one has none.
  std::string symbol{};
};

struct InputRule {
  std::string name;
  at::ScalarType type;
  std::vector<DimensionRule> dimensions{};
};

struct InputRules {
  std::vector<InputRule> inputs{};
  std::vector<Guard> guards{};

  /// Throws an Error with the remedy if the graph cannot take these tensors.
  void check(const std::vector<at::Tensor>& tensors,
             const ModelState& state) const;
};

}  // namespace levin::detail::pt2
