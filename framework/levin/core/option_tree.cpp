#include <algorithm>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/option_tree.h>
#include <levin/core/text.h>

namespace levin::detail {
namespace {

using Type = Options::Type;

bool names_another_thing(const OptionNode& earlier, const OptionNode& later) {
  const auto earlier_name = find_child(earlier, "name");
  const auto later_name = find_child(later, "name");
  // One thing's options would mean nothing to another.
  const std::string key = earlier.path ? earlier.path->key : "";
  const bool is_spec = key == "optimizer" || key == "lr_scheduler" ||
                       find_child(earlier, "options") != nullptr;
  return is_spec && earlier_name && later_name &&
         earlier_name->text != later_name->text;
}

/// Splits `a.b[0].c` or `a.b.0.c` into its keys.
Names split_path(std::string_view path) {
  Names keys(1);
  for (const char letter : path) {
    if (letter == '.' || letter == '[') {
      keys.emplace_back();
    } else if (letter != ']') {
      keys.back() += letter;
    }
  }
  return keys;
}

OptionNodePtr parse_flag_value(std::string_view value,
                               const OptionSource& source) {
  // Only what starts like a list, an object or a string must be valid JSON.
  const bool must_parse = !value.empty() && std::string_view("[{\"").find(
                                                value[0]) != std::string::npos;
  try {
    auto node = parse_tree(value, source);
    node->is_from_flag = !must_parse;
    return node;
  } catch (const Error&) {
    if (must_parse) {
      throw;
    }
  }
  auto node = parse_tree("\"\"", source);
  node->text = value;
  return node;
}

bool has_content(const OptionNode& node) {
  return node.type != Type::kAbsent || !node.resolved.empty() ||
         std::ranges::any_of(node.children, [](const auto& child) {
           return has_content(*child);
         });
}

}  // namespace

OptionNodePtr add_child(const OptionNodePtr& parent, std::string key,
                        bool is_item) {
  auto child = std::make_shared<OptionNode>();
  child->source = parent->source;
  child->parent = parent;
  child->path = std::make_shared<const OptionPath>(OptionPath{
      .parent = parent->path, .key = std::move(key), .is_item = is_item});
  parent->positions.emplace(child->path->key, parent->children.size());
  return parent->children.emplace_back(std::move(child));
}

OptionNodePtr find_child(const OptionNode& parent, std::string_view key) {
  const auto found = parent.positions.find(key);
  return found == parent.positions.end() ? nullptr
                                         : parent.children[found->second];
}

void assign_tree(const OptionNodePtr& target, const OptionNode& from) {
  target->source = from.source;
  target->type = from.type;
  target->text = from.text;
  target->number = from.number;
  target->integer = from.integer;
  target->is_from_flag = from.is_from_flag;

  target->positions.clear();
  target->children.clear();
  for (const auto& child : from.children) {
    if (child->type != Type::kAbsent) {
      assign_tree(add_child(target, child->path->key, child->path->is_item),
                  *child);
    }
  }
}

void merge_tree(const OptionNodePtr& target, const OptionNode& later) {
  if (later.type == Type::kAbsent) {
    return;
  }
  if (target->type != Type::kObject || later.type != Type::kObject ||
      target->children.empty() || names_another_thing(*target, later)) {
    assign_tree(target, later);
    return;
  }

  for (const auto& child : later.children) {
    const auto earlier = find_child(*target, child->path->key);
    merge_tree(earlier ? earlier : add_child(target, child->path->key, false),
               *child);
  }
}

void override_in_tree(const OptionNodePtr& root, std::string_view path,
                      std::string_view value) {
  const OptionSource source{.name = fmt::format("--{}", abridged(path)),
                            .folder = std::filesystem::current_path()};
  const auto replacement = parse_flag_value(value, source);
  const Names keys = split_path(path);
  if (keys.size() > kDeepestConfig || std::ranges::count(keys, "") > 0) {
    throw Error(source.name + ": expected a path such as trainer.max_epochs");
  }

  OptionNodePtr node = root;
  for (const auto& key : keys) {
    auto child = find_child(*node, key);
    const bool lacks_list = node->type == Type::kAbsent &&
                            path.find("[" + key + "]") != std::string::npos;
    if (!child && (node->type == Type::kList || lacks_list)) {
      throw Error(fmt::format("{}: there is no item {} in a list of {}",
                              source.name, key, node->children.size()));
    }
    if (!child) {
      node->type = Type::kObject;
      child = add_child(node, key, false);
      child->source = replacement->source;
    }
    node = child;
  }
  assign_tree(node, *replacement);
}

std::string tree_to_json(const OptionNode& node, size_t depth) {
  if (!node.resolved.empty()) {
    return node.resolved;
  }
  if (node.type == Type::kString) {
    return json_string(node.text);
  }
  if (node.type != Type::kAbsent && node.type != Type::kList &&
      node.type != Type::kObject) {
    return node.text;
  }

  const bool is_list =
      node.type == Type::kList ||
      (!node.children.empty() && node.children.front()->path->is_item);
  const std::string indent(2 * depth, ' ');
  std::string body;
  for (const auto& child : node.children) {
    if (has_content(*child)) {
      body += fmt::format("{}\n{}  {}{}", body.empty() ? "" : ",", indent,
                          is_list ? "" : json_string(child->path->key) + ": ",
                          tree_to_json(*child, depth + 1));
    }
  }
  if (!body.empty()) {
    body += "\n" + indent;
  }
  return is_list ? "[" + body + "]" : "{" + body + "}";
}

}  // namespace levin::detail
