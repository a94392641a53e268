// What is behind an Options handle: a place in a config's tree, and a record of
// what has been asked for there. Reading adds to the record, never to the tree.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <levin/config/option_tree.h>
#include <levin/support/text.h>

namespace levin::detail {

/// One step of a path such as `regularizers[0].name`.
struct OptionPath {
  std::shared_ptr<const OptionPath> parent;
  std::string key;  // a list's items have their index here
  bool is_item = false;
};

struct OptionNode : std::enable_shared_from_this<OptionNode> {
  OptionNode(OptionTree value, std::shared_ptr<const OptionPath> path)
      : value(std::move(value)), path(std::move(path)) {}

  /// The node under `key`, which is recorded as known.
  std::shared_ptr<OptionNode> ask_for(std::string_view key, bool is_item);

  /// The node under `key`, without a record of it.
  std::shared_ptr<OptionNode> peek_at(std::string_view key, bool is_item);

  /// The keys that were asked for, and the written ones that were not.
  Names known_keys() const;
  Names unknown_keys() const;

  /// The tree with the defaults that were taken, and with absolute paths.
  OptionTree resolved_tree() const;

  /// The path as messages show it.
  std::string spelled_path() const;

  const OptionTree value;
  const std::shared_ptr<const OptionPath> path;  // null at the root
  std::weak_ptr<const OptionNode> parent;

  /// The nodes that were asked for, in that order, and by their keys.
  std::vector<std::shared_ptr<OptionNode>> asked;
  std::map<std::string_view, size_t> positions;

  /// What the reader got, if that is not what was written: a default, or an
  /// absolute path.
  OptionTree resolved;
};

}  // namespace levin::detail
