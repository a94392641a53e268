#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <ATen/core/ivalue.h>

namespace levin::detail::pt2 {

/// A condition on the inputs' sizes, under which the export has taken its way
/// through Python's code. The file has it as text: "L['x'].size()[1] % 2 == 0".
struct Guard {
  /// Gives a size of the input with that position.
  using SizeReader = std::function<int64_t(size_t input, size_t dimension)>;
  using Expression = std::function<c10::IValue(const SizeReader&)>;

  std::string text;
  Expression expression;

  bool holds(const SizeReader& size) const {
    return expression(size).toScalar().toBool();
  }
};

/// `inputs` has each input as the guards spell it, such as "L['x']". The result
/// is empty unless the text is arithmetic on their sizes.
std::optional<Guard> parse_guard(const std::string& text,
                                 const std::vector<std::string>& inputs);

}  // namespace levin::detail::pt2
