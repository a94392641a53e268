#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/models/pt2/input_rules.h>
#include <levin/runtime/precision.h>

namespace levin::detail::pt2 {
namespace {

std::string expected_shape(const InputRule& rule, const ModelState& state) {
  std::vector<std::string> sizes;
  sizes.reserve(rule.dimensions.size());
  for (const DimensionRule& dimension : rule.dimensions) {
    sizes.push_back(dimension.symbol.empty() ? std::to_string(dimension.least)
                                             : "*");
  }
  return fmt::format("{}[{}]", type_name(state.converted(rule.type)),
                     fmt::join(sizes, ", "));
}

/// The export has left out each conversion that its own inputs did not need.
/// Under autocast, the operators convert for themselves.
bool has_right_type(const at::Tensor& tensor, const InputRule& rule,
                    const ModelState& state) {
  return tensor.scalar_type() == state.converted(rule.type) ||
         tensor.scalar_type() == rule.type ||
         (tensor.is_floating_point() && at::isFloatingType(rule.type) &&
          autocast_type_on(state.device.type()));
}

std::string remedy_for_size(const DimensionRule& rule, size_t dimension) {
  if (rule.symbol.empty()) {
    return fmt::format(
        "Give it that size, or export the model with dynamic_shapes, such as "
        "({{{}: torch.export.Dim.DYNAMIC}},), from an example in which the "
        "size "
        "is at least 2",
        dimension);
  }
  const bool has_most = rule.most < std::numeric_limits<int64_t>::max();
  return fmt::format(
      "The export only holds where dimension {} is at least {}{}. Export the "
      "model for a wider range",
      dimension, rule.least,
      has_most ? fmt::format(" and at most {}", rule.most) : "");
}

void check_input(const at::Tensor& tensor, const InputRule& rule,
                 const ModelState& state) {
  const auto fail = [&](const std::string& remedy) {
    throw Error(fmt::format("the input \"{}\" is {}, expected {}{}", rule.name,
                            detail::describe(tensor),
                            expected_shape(rule, state),
                            remedy.empty() ? "" : ". " + remedy));
  };

  if (tensor.dim() != std::ssize(rule.dimensions) ||
      !has_right_type(tensor, rule, state)) {
    fail("");
  }
  for (size_t i = 0; i < rule.dimensions.size(); ++i) {
    const DimensionRule& dimension = rule.dimensions[i];
    if (tensor.sizes()[i] < dimension.least ||
        tensor.sizes()[i] > dimension.most) {
      fail(remedy_for_size(dimension, i));
    }
  }
}

}  // namespace

void InputRules::check(const std::vector<at::Tensor>& tensors,
                       const ModelState& state) const {
  std::map<std::string_view, std::pair<size_t, size_t>> first_uses;
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_input(tensors[i], inputs[i], state);

    for (size_t dim = 0; dim < inputs[i].dimensions.size(); ++dim) {
      const std::string& symbol = inputs[i].dimensions[dim].symbol;
      const auto [other, other_dim] =
          first_uses.try_emplace(symbol, i, dim).first->second;
      if (!symbol.empty() &&
          tensors[i].sizes()[dim] != tensors[other].sizes()[other_dim]) {
        throw Error(fmt::format(
            "the input \"{}\" is {} and \"{}\" is {}, expected dimension {} of "
            "the first to equal dimension {} of the second",
            inputs[i].name, detail::describe(tensors[i]), inputs[other].name,
            detail::describe(tensors[other]), dim, other_dim));
      }
    }
  }

  const auto real_size = [&](size_t input, size_t dimension) {
    return tensors.at(input).sizes().at(dimension);
  };

  // An export assumes that no dynamic size is 1, and its graph still holds
  // there.
  const auto size_above_one = [&](size_t input, size_t dimension) {
    const int64_t size = real_size(input, dimension);
    return inputs[input].dimensions[dimension].symbol.empty()
               ? size
               : std::max<int64_t>(size, 2);
  };

  for (const Guard& guard : guards) {
    if (!guard.holds(size_above_one) && !guard.holds(real_size)) {
      std::vector<std::string> shapes;
      shapes.reserve(tensors.size());
      for (const at::Tensor& tensor : tensors) {
        shapes.push_back(detail::describe(tensor));
      }
      throw Error(fmt::format(
          "was called with {}, but the export only holds where {}. Export the "
          "model from an example like this one",
          fmt::join(shapes, " and "), guard.text));
    }
  }
}

}  // namespace levin::detail::pt2
