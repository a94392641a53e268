// Reads a .pt2 file's signature: its tensors, its inputs and its outputs.
#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/io/pt2_archive.h>
#include <levin/models/pt2/graph_reader.h>
#include <levin/models/pt2/tree_spec.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace pt2 {
namespace {

void check_schema(const Json& root) {
  constexpr std::pair<int64_t, int64_t> kNewest = {8, 20};
  const Json& version = root.at("schema_version");
  const std::pair found(version.at("major").get<int64_t>(),
                        version.at("minor").get<int64_t>());

  if (found > kNewest || found.first < kNewest.first) {
    throw Error(fmt::format(
        "it has schema {}.{}, but this Levin reads {}.0 to {}.{}. Export the "
        "model with PyTorch 2.9 to 2.14{}",
        found.first, found.second, kNewest.first, kNewest.first, kNewest.second,
        found > kNewest ? ", or use a later Levin" : ""));
  }
}

/// A model on a GPU may have a few tensors on the CPU, which must stay there.
at::DeviceType find_export_device(const Json& graph) {
  for (const Json& tensor : graph.at("tensor_values")) {
    const auto type = tensor.at("device").at("type").get<std::string>();
    if (type != "cpu") {
      return at::Device(type).type();
    }
  }
  return at::kCPU;
}

/// A dynamic size is an expression of sympy's, most often a lone symbol.
DimensionRule read_dimension(const Json& size, const Json& ranges) {
  if (size.contains("as_int")) {
    const auto fixed = size.at("as_int").get<int64_t>();
    return {.least = fixed, .most = fixed};
  }

  DimensionRule rule{.symbol = size.at("as_expr").at("expr_str")};
  constexpr std::string_view kStart = "Symbol('";
  if (!rule.symbol.starts_with(kStart)) {
    return rule;
  }

  const std::string name = rule.symbol.substr(
      kStart.size(), rule.symbol.find('\'', kStart.size()) - kStart.size());
  const Json range = ranges.value(name, Json::object());
  if (const Json most = range.value("max_val", Json()); !most.is_null()) {
    rule.most = most.get<int64_t>();
  }

  // Every dynamic size is recorded as at least 2, but the graph holds for 1.
  if (const Json least = range.value("min_val", Json()); least > 2) {
    rule.least = least.get<int64_t>();
  }
  return rule;
}

class ProgramReader {
 public:
  ProgramReader(const Json& root, const std::filesystem::path& path)
      : root_(root),
        module_(root.at("graph_module")),
        graph_(module_.at("graph")),
        file_{.path = path},
        program_{.file_name = path.string()},
        reader_(program_, find_export_device(graph_)) {
    reader_.add_layer("", "");
  }

  ModelFile read(TorchArchive& archive) && {
    NamedTensors saved = read_pt2_weights(archive);
    for (const auto& constant : read_pt2_constants(archive)) {
      if (!saved.contains(constant.key())) {
        saved.insert(constant.key(), constant.value());
      }
    }

    read_tensors(saved);
    read_inputs();
    program_.body = reader_.read_block(graph_, scope_);
    read_outputs();
    name_linear_layers(program_.body);
    add_mode_switches(program_, file_.tensors);

    file_.layers = program_.layers;
    file_.computation = make_interpreter(std::move(program_));
    return std::move(file_);
  }

 private:
  const Json& specs(const char* which) const {
    return module_.at("signature").at(which);
  }

  void read_tensors(const NamedTensors& saved) {
    using enum ModelTensor::Kind;
    for (const Json& spec : specs("input_specs")) {
      const auto [kind, value] = kind_and_value(spec);
      if (kind == "user_input" || kind == "constant_input") {
        continue;
      }
      if (kind != "parameter" && kind != "buffer" &&
          kind != "tensor_constant") {
        throw Error(fmt::format(
            "it has an input of the kind \"{}\". Expected a model that holds "
            "only tensors, with no objects of C++ classes and no printing",
            abridged(kind)));
      }

      const auto name = value.at(kind + "_name").get<std::string>();
      if (!saved.contains(name)) {
        throw Error(fmt::format("it lacks the tensor \"{}\"", abridged(name)));
      }

      ModelTensor::Kind role = kind == "parameter" ? kParameter : kConstant;
      if (kind == "buffer") {
        role = value.at("persistent").get<bool>() ? kBuffer : kTransientBuffer;
      }
      file_.tensors.push_back(
          {.name = name, .kind = role, .value = saved[name]});
      scope_[value.at("arg").at("name")] = operand_in(reader_.add_slot());
    }
  }

  void read_inputs() {
    const std::vector<std::string> all_paths = input_paths(module_);
    std::vector<std::string> paths;

    for (size_t leaf = 0; const Json& spec : specs("input_specs")) {
      const auto [kind, value] = kind_and_value(spec);
      if (kind == "user_input" && name_in(value.at("arg"))) {
        add_input(value.at("arg"));
        paths.push_back(all_paths.at(leaf));
      }
      leaf += kind == "user_input" || kind == "constant_input" ? 1 : 0;
    }

    for (const Json& text : root_.value("guards_code", Json::array())) {
      if (auto guard = parse_guard(text.get<std::string>(), paths)) {
        program_.input_rules.guards.push_back(std::move(*guard));
      }
    }
  }

  void add_input(const Json& argument) {
    const std::string name = name_in(argument).value();
    if (!argument.contains("as_tensor")) {
      throw Error(fmt::format(
          "its input \"{}\" is a dynamic number, expected a tensor. Pass the "
          "number as a tensor, or leave it out of dynamic_shapes",
          abridged(name)));
    }

    const Json& meta = graph_.at("tensor_values").at(name);
    InputRule rule{.name = name,
                   .type = pt2_scalar_type(meta.at("dtype").get<int64_t>())};
    for (const Json& size : meta.at("sizes")) {
      rule.dimensions.push_back(
          read_dimension(size, root_.at("range_constraints")));
    }

    file_.inputs.push_back({.name = name, .type = rule.type});
    if (!rule.dimensions.empty() && rule.dimensions.front().symbol.empty()) {
      file_.inputs.back().fixed_batch_size = rule.dimensions.front().least;
    }
    program_.input_rules.inputs.push_back(std::move(rule));
    scope_[name] = operand_in(program_.inputs.emplace_back(reader_.add_slot()));
  }

  Mutation read_mutation(const std::string& kind, const Json& spec) {
    if (kind == "user_input_mutation") {
      return {.target = scope_.at(spec.at("user_input_name")).slot};
    }
    if (kind != "buffer_mutation" && kind != "parameter_mutation") {
      throw Error(fmt::format(
          "it has an output of the kind \"{}\". Expected the forward pass "
          "alone, as torch.export.export gives it",
          abridged(kind)));
    }

    const auto name =
        spec.at(kind.substr(0, kind.find('_')) + "_name").get<std::string>();
    const auto found =
        std::ranges::find(file_.tensors, name, &ModelTensor::name);
    if (found == file_.tensors.end()) {
      throw Error(fmt::format("it lacks the tensor \"{}\"", abridged(name)));
    }
    const auto [layer, own] = split_last_name(name);
    return {.target = static_cast<Slot>(found - file_.tensors.begin()),
            .layer = reader_.add_layer(layer, ""),
            .is_statistic = own == "num_batches_tracked" ||
                            own == "running_mean" || own == "running_var"};
  }

  void read_outputs() {
    for (const Json& spec : specs("output_specs")) {
      if (const auto [kind, value] = kind_and_value(spec);
          kind != "user_output") {
        program_.mutations.push_back(read_mutation(kind, value));
      }
    }

    program_.output_names = output_names(module_);
    const size_t named =
        program_.mutations.size() + program_.output_names.size();
    if (named != program_.body.results.size()) {
      throw Error(fmt::format("its graph has {} results, but names {}",
                              program_.body.results.size(), named));
    }
  }

  /// The file only has the classes of modules that were called. Attention uses
  /// the weights of its last layer without calling it.
  void name_linear_layers(const Block& block) {
    for (const Node& node : block.nodes) {
      const auto* call = std::get_if<OperatorCall>(&node.action);
      if (call == nullptr || call->op.schema().name() != "aten::linear") {
        continue;
      }

      const Slot weight = node.operands.at(1).slot;
      if (weight != kNoSlot && weight < std::ssize(file_.tensors)) {
        const auto [layer, own] = split_last_name(file_.tensors[weight].name);
        std::string& type = program_.layers[reader_.add_layer(layer, "")].type;
        if (own == "weight" && type == "Module") {
          type = "Linear";
        }
      }
    }
  }

  const Json& root_;
  const Json& module_;
  const Json& graph_;
  ModelFile file_;
  Program program_;
  GraphReader reader_;
  Scope scope_;
};

}  // namespace
}  // namespace pt2

ModelFile read_pt2(TorchArchive& archive, const std::filesystem::path& path) {
  try {
    const Json root = parse_shallow_json(read_pt2_program(archive));
    pt2::check_schema(root);
    return pt2::ProgramReader(root, path).read(archive);
  } catch (const Json::exception& error) {
    throw Error(fmt::format("its graph is damaged: {:.200}", error.what()));
  }
}

}  // namespace levin::detail
