#include <ranges>

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/models/onnx/graph.h>

namespace levin::detail::onnx {

std::string Graph::unique_name(std::string name) {
  while (!names_.insert(name).second) {
    name += '_';
  }
  return name;
}

Wire Graph::add_input(const std::string& name, at::ScalarType type,
                      Sizes sizes) {
  inputs_.push_back({.wire = {.name = unique_name(name), .type = type},
                     .sizes = std::move(sizes)});
  return inputs_.back().wire;
}

void Graph::add_output(const std::string& name, const Wire& wire, Sizes sizes) {
  const Wire named{.name = unique_name(name), .type = wire.type};
  nodes_.push_back({.op = "Identity", .inputs = {wire}, .outputs = {named}});
  outputs_.push_back({.wire = named, .sizes = std::move(sizes)});
}

std::vector<Wire> Graph::add_node(std::string_view op,
                                  const std::vector<at::ScalarType>& types,
                                  const std::vector<Wire>& inputs,
                                  const std::vector<Attribute>& attributes) {
  std::vector<Wire> outputs;
  outputs.reserve(types.size());
  for (const at::ScalarType type : types) {
    outputs.push_back(
        {.name = unique_name(fmt::format("/{}_{}", op, names_.size())),
         .type = type});
  }
  nodes_.push_back({.op = std::string(op),
                    .inputs = inputs,
                    .outputs = outputs,
                    .attributes = attributes});
  return outputs;
}

Wire Graph::operator()(std::string_view op, const std::vector<Wire>& inputs,
                       const std::vector<Attribute>& attributes) {
  return add_node(op, {inputs.front().type}, inputs, attributes).front();
}

Wire Graph::test(std::string_view op, const std::vector<Wire>& inputs,
                 const std::vector<Attribute>& attributes) {
  return add_node(op, {at::kBool}, inputs, attributes).front();
}

bool Graph::is_result_of(std::string_view op, const Wire& wire) const {
  return std::ranges::any_of(nodes_, [&](const Node& node) {
    return node.op == op && node.outputs.front().name == wire.name;
  });
}

Wire Graph::untranslated(const std::string& problem, at::ScalarType type,
                         const std::vector<Wire>& inputs) {
  Wire wire = add_node("Untranslated", {type}, inputs).front();
  nodes_.back().problem = problem;
  return wire;
}

Wire Graph::constant(const at::Tensor& tensor, const std::string& name) {
  type_code(tensor.scalar_type());
  Wire wire{.name = unique_name(name.empty()
                                    ? fmt::format("/constant_{}", names_.size())
                                    : name),
            .type = tensor.scalar_type()};
  constants_[wire.name] = tensor.detach();
  return wire;
}

Wire Graph::number(const at::Scalar& value, at::ScalarType type) {
  // Through a tensor, a value out of the type's range is no error.
  return constant(at::scalar_tensor(value, value.type()).to(type));
}

Wire Graph::integers(const Integers& values) {
  return constant(at::tensor(values, at::kLong));
}

Wire Graph::sizes(const Sizes& values) {
  std::array<Integers, 3> factors;
  for (const Size& value : values) {
    const auto polynomial = value.polynomial();
    if (!polynomial) {
      throw Untranslatable{
          "with a size that is not a simple multiple of the batch size"};
    }
    for (size_t power = 0; power < factors.size(); ++power) {
      factors[power].push_back((*polynomial)[power]);
    }
  }

  Wire sum = integers(factors[0]);
  for (size_t power = 1; power < factors.size(); ++power) {
    if (factors[power] == Integers(values.size(), 0)) {
      continue;
    }
    if (!batch_size_) {
      batch_size_ = add_node("Shape", {at::kLong}, {inputs_.front().wire},
                             {{"start", 0}, {"end", 1}})
                        .front();
    }

    Wire term = integers(factors[power]);
    for (size_t i = 0; i < power; ++i) {
      term = (*this)("Mul", {term, *batch_size_});
    }
    sum = (*this)("Add", {sum, term});
  }
  return sum;
}

Wire Graph::size(const Size& value) {
  return value.is_fixed() ? number(value.fixed(), at::kLong)
                          : reshape(sizes({value}), {});
}

Wire Graph::cast(const Wire& wire, at::ScalarType type) {
  if (wire.type == type) {
    return wire;
  }
  if (const auto known = constants_.find(wire.name);
      known != constants_.end() && known->second.numel() <= 1) {
    return constant(known->second.to(type));
  }
  return add_node("Cast", {type}, {wire}, {{"to", type_code(type)}}).front();
}

Wire Graph::transpose(const Wire& wire, const Integers& order) {
  if (std::ranges::is_sorted(order)) {
    return wire;
  }
  return (*this)("Transpose", {wire}, {{"perm", order}});
}

// A constant shape with one -1 suits more engines than a computed one.
Wire Graph::reshape(const Wire& wire, const Sizes& to) {
  Sizes shape = to;
  const bool is_empty = std::ranges::count(to, Size(0)) > 0;
  if (!is_empty &&
      std::ranges::count_if(to, &Size::is_fixed) + 1 == std::ssize(to)) {
    Size& varying = *std::ranges::find_if_not(shape, &Size::is_fixed);
    if (varying.polynomial()) {
      varying = -1;
    }
  }
  return (*this)("Reshape", {wire, sizes(shape)},
                 {{"allowzero", is_empty ? 1 : 0}});
}

Wire Graph::expand(const Wire& wire, const Sizes& to) {
  return (*this)("Expand", {wire, sizes(to)});
}

Wire Graph::slice(const Wire& wire, int64_t axis, const Size& start,
                  const Size& length) {
  return (*this)("Slice", {wire, sizes({start}), sizes({start + length}),
                           integers({axis})});
}

Wire Graph::where(const Wire& condition, const Wire& yes, const Wire& no) {
  const at::ScalarType type = yes.type == at::kBool ? at::kInt : yes.type;
  return cast(
      add_node("Where", {type},
               {cast(condition, at::kBool), cast(yes, type), cast(no, type)})
          .front(),
      yes.type);
}

void Graph::prune() {
  std::set<std::string> needed;
  for (const Port& output : outputs_) {
    needed.insert(output.wire.name);
  }
  const auto is_needed = [&](const Wire& wire) {
    return needed.contains(wire.name);
  };

  std::vector<Node> kept;
  std::set<std::string> problems;
  for (Node& node : std::views::reverse(nodes_)) {
    if (std::ranges::none_of(node.outputs, is_needed)) {
      continue;
    }
    for (const Wire& input : node.inputs) {
      needed.insert(input.name);
    }
    if (!node.problem.empty()) {
      problems.insert(node.problem);
    }
    kept.push_back(std::move(node));
  }

  if (!problems.empty()) {
    throw Error(fmt::format("export_onnx: cannot translate {}",
                            fmt::join(problems, ", or ")));
  }

  nodes_.assign(kept.rbegin(), kept.rend());
  std::erase_if(inputs_,
                [&](const Port& port) { return !is_needed(port.wire); });
  std::erase_if(constants_, [&](const auto& entry) {
    return !needed.contains(entry.first);
  });
}

}  // namespace levin::detail::onnx
