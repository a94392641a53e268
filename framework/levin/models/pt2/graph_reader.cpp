#include <algorithm>

#include <c10/util/StringUtil.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <torch/version.h>

#include <levin/core/error.h>
#include <levin/models/operator_rules.h>
#include <levin/models/pt2/graph_reader.h>
#include <levin/support/text.h>

namespace levin::detail::pt2 {
namespace {

constexpr std::string_view kOperatorPrefix = "torch.ops.";
constexpr std::string_view kRegionPrefix = "torch.ops.higher_order.";

/// It pins the device and the type, which the module may change.
constexpr std::string_view kMetadataCheck =
    "torch.ops.aten._assert_tensor_metadata.default";

[[noreturn]] void fail_unknown_operation(const std::string& target) {
  std::string_view remedy =
      "If it is a custom operator, link or load its library before this. "
      "Otherwise, write that part of the model with PyTorch's own operations";
  if (target.starts_with("torch.ops.aten.")) {
    remedy =
        "Export the model with the PyTorch of that version, or build Levin "
        "with a later LibTorch";
  } else if (target.starts_with(kRegionPrefix)) {
    remedy = "Write that part of the model as plain Python, which is unrolled";
  }
  throw Error(fmt::format(
      "it calls the unknown operation {}, which LibTorch {} cannot run. {}",
      abridged(target), TORCH_VERSION, remedy));
}

/// "torch.ops.aten.add.Tensor" is aten::add.Tensor.
c10::OperatorHandle find_operator(const std::string& target) {
  const auto [qualified, overload] =
      split_last_name(target.substr(kOperatorPrefix.size()));
  const auto [library, function] = split_last_name(qualified);
  const auto op = c10::Dispatcher::singleton().findSchema(
      {library + "::" + function, overload == "default" ? "" : overload});
  if (!op) {
    fail_unknown_operation(target);
  }
  check_touches_no_files(op->schema());
  return *op;
}

/// An operator takes any integer for one of its enums, without a check.
void check_enum(const c10::Argument& formal, const std::string& kind) {
  c10::TypePtr type = formal.real_type();
  if (type->kind() == c10::TypeKind::OptionalType) {
    type = type->containedType(0);
  }

  static const std::map<c10::TypeKind, std::string_view> enums = {
      {c10::TypeKind::ScalarTypeType, "as_scalar_type"},
      {c10::TypeKind::LayoutType, "as_layout"},
      {c10::TypeKind::MemoryFormatType, "as_memory_format"}};
  const auto found = enums.find(type->kind());
  if (found != enums.end() && kind != found->second && kind != "as_none") {
    throw Error(fmt::format("its graph has \"{}\" for a {}, expected \"{}\"",
                            abridged(kind), formal.name(), found->second));
  }
}

}  // namespace

size_t GraphReader::add_layer(const std::string& name,
                              const std::string& type) {
  const auto [entry, is_new] =
      layer_positions_.try_emplace(name, program_.layers.size());
  if (is_new) {
    program_.layers.push_back({.name = name, .type = "Module"});
  }
  if (!type.empty()) {
    program_.layers[entry->second].type = type;
  }
  return entry->second;
}

/// The stack is "key,name,class" for each module around the call, joined by
/// ";".
size_t GraphReader::read_layer(const Json& node) {
  const std::string stack = node.at("metadata").value("nn_module_stack", "");

  size_t innermost = 0;
  for (const std::string_view entry : c10::split(stack, ';')) {
    const auto parts = c10::split(entry, ',');
    if (parts.size() != 3 || parts[0].starts_with("_empty_nn_module_stack")) {
      continue;
    }

    // A module's later calls have "@1" and so on after the name.
    const std::string name(parts[1].substr(0, parts[1].find('@')));
    if (name.find('[') == std::string::npos) {
      innermost =
          add_layer(name, split_last_name(std::string(parts[2])).second);
    }
  }
  return innermost;
}

Block GraphReader::read_block(const Json& graph, Scope scope) {
  Block block;
  for (const Json& source : graph.at("nodes")) {
    if (source.at("target") == kMetadataCheck) {
      continue;
    }

    Node& node = block.nodes.emplace_back(read_node(source, scope));
    node.layer = read_layer(source);
    for (const Json& output : source.at("outputs")) {
      add_results(output, node, scope);
    }
  }

  for (const Json& output : graph.at("outputs")) {
    block.results.push_back(read_operand(output, scope, export_device_));
  }
  return block;
}

void GraphReader::add_results(const Json& output, Node& node, Scope& scope) {
  const auto [kind, value] = kind_and_value(output);
  if (value.is_array() && kind.ends_with('s')) {
    for (const Json& element : value) {
      add_results(Json::object({{kind.substr(0, kind.size() - 1), element}}),
                  node, scope);
    }
    return;
  }

  const auto name = name_in(kind == "as_optional_tensor" ? value : output);
  node.results.push_back(name ? add_slot() : kNoSlot);
  if (name) {
    scope[*name] = operand_in(node.results.back());
  }
}

Node GraphReader::read_node(const Json& node, const Scope& scope) {
  const auto target = node.at("target").get<std::string>();
  const Json& inputs = node.at("inputs");
  if (target.starts_with(kRegionPrefix)) {
    return read_region(target, inputs, scope);
  }
  if (target.starts_with(kOperatorPrefix)) {
    return read_operator_call(target, inputs, scope);
  }

  const auto [module, name] = split_last_name(target);
  const auto function = find_arithmetic(name);
  if (!function ||
      (module != "_operator" && module != "math" && module != "torch")) {
    fail_unknown_operation(target);
  }
  return {.action = *function, .operands = read_operands(inputs, 0, scope)};
}

std::vector<Operand> GraphReader::read_operands(const Json& inputs,
                                                size_t first,
                                                const Scope& scope) const {
  std::vector<Operand> operands;
  for (size_t i = first; i < inputs.size(); ++i) {
    operands.push_back(
        read_operand(inputs.at(i).at("arg"), scope, export_device_));
  }
  return operands;
}

Node GraphReader::read_operator_call(const std::string& target,
                                     const Json& inputs, const Scope& scope) {
  const c10::OperatorHandle op = find_operator(target);
  const auto& formals = op.schema().arguments();

  std::vector<std::optional<Operand>> given(formals.size());
  for (const Json& input : inputs) {
    const auto name = input.at("name").get<std::string>();
    const auto position = op.schema().argumentIndexWithName(name);
    if (!position) {
      fail_unknown_operation(fmt::format("{}({}=...)", target, name));
    }
    check_enum(formals[*position], kind_and_value(input.at("arg")).first);
    given[*position] = read_operand(input.at("arg"), scope, export_device_);
  }

  // A kernel may lay its result out in another way than it did in the export,
  // as on another device. reshape() is view() wherever that works.
  const bool is_view = target == "torch.ops.aten.view.default";
  Node node{.action = OperatorCall{
                .op = is_view ? find_operator("torch.ops.aten.reshape.default")
                              : op}};
  for (size_t i = 0; i < formals.size(); ++i) {
    if (!given[i] && !formals[i].default_value()) {
      throw Error(fmt::format("its graph calls {} without \"{}\"", target,
                              formals[i].name()));
    }
    node.operands.push_back(
        given[i] ? *given[i]
                 : Operand{.constant = *formals[i].default_value()});
  }
  return node;
}

/// A subgraph's inputs are only other names for the caller's operands.
Block GraphReader::read_subgraph(const Json& input,
                                 const std::vector<Operand>& operands) {
  const Json& graph = input.at("arg").at("as_graph").at("graph");
  Scope scope;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const auto name = name_in(graph.at("inputs").at(i))) {
      scope[*name] = operands[i];
    }
  }
  return read_block(graph, std::move(scope));
}

Node GraphReader::read_region(const std::string& target, const Json& inputs,
                              const Scope& scope) {
  const auto argument = [&](size_t position) -> const Json& {
    return inputs.at(position).at("arg");
  };
  const auto operand = [&](size_t position) {
    return read_operand(argument(position), scope, export_device_);
  };

  const std::string name = target.substr(kRegionPrefix.size());
  if (name == "wrap_with_set_grad_enabled") {
    return {.action = GradRegion{operand(0).constant.toBool()},
            .blocks = {
                read_subgraph(inputs.at(1), read_operands(inputs, 2, scope))}};
  }

  if (name == "wrap_with_autocast") {
    const auto device = at::Device(operand(0).constant.toStringRef()).type();
    const Operand type = operand(1);
    AutocastRegion region{
        .device = {}, .type = {}, .is_enabled = operand(2).constant.toBool()};
    if (device != export_device_) {
      region.device = device;
    }
    if (type.kind == Operand::Kind::kType) {
      region.type = type.constant.toScalarType();
    }
    return {.action = region,
            .blocks = {
                read_subgraph(inputs.at(4), read_operands(inputs, 5, scope))}};
  }

  if (name != "cond") {
    fail_unknown_operation(target);
  }
  const std::vector<Operand> operands = operand(3).elements;
  return {.action = Branch{},
          .operands = {operand(0)},
          .blocks = {read_subgraph(inputs.at(1), operands),
                     read_subgraph(inputs.at(2), operands)}};
}

}  // namespace levin::detail::pt2
