#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/models/model_file.h>
#include <levin/models/pt2/tree_spec.h>

namespace levin::detail::pt2 {
namespace {

/// The keys and positions that lead to one leaf.
using TreePath = std::vector<Json>;

/// A dict or a class keeps its keys as JSON inside a string. A named tuple has
/// its name there.
Json keys_of(const Json& tree, const Json& graph_module) {
  const Json& context = tree.at("context");
  if (!context.is_string()) {
    return {};
  }

  const auto text = context.get<std::string>();
  if (tree.at("type") == "collections.namedtuple") {
    return graph_module.value("treespec_namedtuple_fields", Json::object())
        .value(text, Json::object())
        .value("field_names", Json());
  }
  if (!Json::accept(text)) {
    return {};
  }

  // A dataclass also lists the fields that were None.
  const Json keys = parse_shallow_json(text);
  return keys.is_array() && !keys.empty() && keys.front().is_array()
             ? keys.front()
             : keys;
}

void collect_leaves(const Json& tree, const Json& graph_module,
                    const TreePath& path, std::vector<TreePath>& leaves) {
  if (tree.at("type").is_null()) {
    leaves.push_back(path);
    return;
  }

  const Json& children = tree.at("children_spec");
  const Json keys = keys_of(tree, graph_module);
  const bool has_keys = keys.is_array() && keys.size() == children.size();
  for (size_t i = 0; i < children.size(); ++i) {
    TreePath inner = path;
    inner.push_back(has_keys ? keys.at(i) : Json(i));
    collect_leaves(children.at(i), graph_module, inner, leaves);
  }
}

const Json& call_signature(const Json& graph_module) {
  return graph_module.at("module_call_graph").at(0).at("signature");
}

std::vector<TreePath> leaves_of(const char* spec, const Json& graph_module) {
  const Json versioned = parse_shallow_json(
      call_signature(graph_module).at(spec).get<std::string>());
  std::vector<TreePath> leaves;
  collect_leaves(versioned.at(1), graph_module, {}, leaves);
  return leaves;
}

std::string key_text(const Json& key) {
  return key.is_string() ? key.get<std::string>() : key.dump();
}

}  // namespace

// The tree is the pair of the positional and the keyword arguments.
std::vector<std::string> input_paths(const Json& graph_module) {
  const Json names =
      call_signature(graph_module).value("forward_arg_names", Json());

  std::vector<std::string> paths;
  for (TreePath leaf : leaves_of("in_spec", graph_module)) {
    Json& argument = leaf.at(1);
    if (argument.is_number() && argument.get<size_t>() < names.size()) {
      argument = names.at(argument.get<size_t>());
    }

    std::string& path = paths.emplace_back("L");
    for (size_t i = 1; i < leaf.size(); ++i) {
      path += leaf[i].is_string() ? fmt::format("['{}']", key_text(leaf[i]))
                                  : fmt::format("[{}]", key_text(leaf[i]));
    }
  }
  return paths;
}

std::vector<std::string> output_names(const Json& graph_module) {
  std::vector<std::string> names;
  for (const TreePath& leaf : leaves_of("out_spec", graph_module)) {
    std::string& name = names.emplace_back(leaf.empty() ? "output" : "");
    for (const Json& key : leaf) {
      name = join_names(name, key_text(key));
    }
  }
  return names;
}

}  // namespace levin::detail::pt2
