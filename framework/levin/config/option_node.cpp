#include <fmt/format.h>

#include <levin/config/option_node.h>

namespace levin::detail {
namespace {

std::string spelled(const OptionPath* path) {
  if (path == nullptr) {
    return "";
  }
  const auto before = spelled(path->parent.get());
  const auto key = abridged(path->key);
  if (path->is_item) {
    return fmt::format("{}[{}]", before, key);
  }
  return before.empty() ? key : fmt::format("{}.{}", before, key);
}

}  // namespace

std::shared_ptr<OptionNode> OptionNode::ask_for(std::string_view key,
                                                bool is_item) {
  if (const auto found = positions.find(key); found != positions.end()) {
    return asked[found->second];
  }
  auto child = peek_at(key, is_item);
  positions.emplace(child->path->key, asked.size());
  return asked.emplace_back(std::move(child));
}

std::shared_ptr<OptionNode> OptionNode::peek_at(std::string_view key,
                                                bool is_item) {
  OptionTree member = value->find(key);
  if (!member) {
    member =
        std::make_shared<OptionValue>(OptionValue{.source = value->source});
  }
  auto child = std::make_shared<OptionNode>(
      std::move(member),
      std::make_shared<const OptionPath>(OptionPath{
          .parent = path, .key = std::string(key), .is_item = is_item}));
  child->parent = weak_from_this();
  return child;
}

Names OptionNode::known_keys() const {
  Names keys;
  for (const auto& child : asked) {
    keys.push_back(child->path->key);
  }
  return keys;
}

Names OptionNode::unknown_keys() const {
  Names keys;
  for (const auto& member : value->members) {
    if (value->type == Options::Type::kObject &&
        !positions.contains(member.first)) {
      keys.push_back(member.first);
    }
  }
  return keys;
}

OptionTree OptionNode::resolved_tree() const {
  using Type = Options::Type;
  if (resolved) {
    return resolved;
  }
  if (asked.empty() || value->type == Type::kNull) {
    return value;
  }

  auto tree = std::make_shared<OptionValue>(*value);
  for (const auto& child : asked) {
    if (auto member = child->resolved_tree(); member->type != Type::kAbsent) {
      tree->type = child->path->is_item ? Type::kList : Type::kObject;
      tree->set(child->path->key, std::move(member));
    }
  }
  return tree;
}

std::string OptionNode::spelled_path() const {
  return spelled(path.get());
}

}  // namespace levin::detail
