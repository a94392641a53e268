// The tree behind Options.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

constexpr size_t kLargestConfig = size_t{4} << 20;
constexpr size_t kDeepestConfig = 64;

/// Where a value was written. Merged configs have several.
struct OptionSource {
  std::string name;
  std::filesystem::path folder;  // what relative paths resolve against
};

/// One step of a path such as `regularizers[0].name`.
struct OptionPath {
  std::shared_ptr<const OptionPath> parent;
  std::string key;  // a list's items have their index here
  bool is_item = false;
};

struct OptionNode {
  std::shared_ptr<const OptionSource> source;
  std::shared_ptr<const OptionPath> path;  // null at the root

  Options::Type type = Options::Type::kAbsent;
  std::string text;  // a string's contents, or another scalar as written
  double number = 0;
  int64_t integer = 0;
  bool is_from_flag = false;  // unquoted, so it can also serve as a string

  /// The values that were written, then the absent ones that were asked for.
  std::vector<std::shared_ptr<OptionNode>> children;
  std::map<std::string_view, size_t> positions;  // by the keys in their paths
  std::weak_ptr<OptionNode> parent;

  bool was_asked_for = false;
  std::string resolved;  // the default or the absolute path, as JSON
};

using OptionNodePtr = std::shared_ptr<OptionNode>;

/// Appends an absent child.
OptionNodePtr add_child(const OptionNodePtr& parent, std::string key,
                        bool is_item);

OptionNodePtr find_child(const OptionNode& parent, std::string_view key);

OptionNodePtr parse_tree(std::string_view json, OptionSource source);

/// Replaces what `target` holds with what was written in `from`.
void assign_tree(const OptionNodePtr& target, const OptionNode& from);

void merge_tree(const OptionNodePtr& target, const OptionNode& later);

void override_in_tree(const OptionNodePtr& root, std::string_view path,
                      std::string_view value);

std::string tree_to_json(const OptionNode& node, size_t depth = 0);

}  // namespace levin::detail
