// What the readers of weight files take and return.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include <levin/core/state_dict.h>
#include <levin/support/text.h>

namespace levin::detail {

/// The entry of a checkpoint's state that names the weights which were resized.
/// A file of weights alone has those names in its metadata.
constexpr const char* kResizedEntry = "resized";

/// Tells which dict is meant, in a file that holds several.
struct WeightsQuery {
  /// The dict's place in the file, such as "nets.generator". It may be empty.
  std::string key{};

  /// The names of the model's weights.
  Names names{};
};

struct SavedWeights {
  StateDict tensors;

  /// The entries that give no tensor, each with a few words on what it is.
  std::map<std::string, std::string> others;
};

/// Whether PyTorch uses this name for what get_extra_state() returns.
inline bool is_extra_state(std::string_view name) {
  return name == "_extra_state" || name.ends_with("._extra_state");
}

}  // namespace levin::detail
