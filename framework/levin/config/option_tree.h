// A config as it was written. A tree never changes once it is built: merging
// and overriding make new trees, which share the parts that stay the same.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <levin/core/options.h>

namespace levin::detail {

constexpr size_t kLargestConfig = size_t{4} << 20;
constexpr size_t kDeepestConfig = 64;

/// The file or the flag in which a value was written.
struct OptionSource {
  std::string name;
  std::filesystem::path folder;  // what relative paths resolve against
};

struct OptionValue;
using OptionTree = std::shared_ptr<const OptionValue>;

struct OptionValue {
  std::shared_ptr<const OptionSource> source{};

  Options::Type type = Options::Type::kAbsent;
  std::string text{};  // a string's contents, or another scalar as written
  double number = 0;
  int64_t integer = 0;
  bool is_from_flag = false;  // it has no quotes, so it may also be a string

  /// An object's members in their order. A list's keys are "0", "1" and so on.
  std::vector<std::pair<std::string, OptionTree>> members{};
  std::map<std::string, size_t, std::less<>> positions{};

  /// Null if there is no such member.
  OptionTree find(std::string_view key) const;

  /// Replaces the member, or adds it at the end.
  void set(const std::string& key, OptionTree member);
};

OptionTree parse_tree(std::string_view json, OptionSource source);

/// The rules are those of Options::merged. `key` is the key under which both
/// trees stand.
OptionTree merge_trees(const OptionTree& earlier, const OptionTree& later,
                       std::string_view key);

/// The tree with the value of a flag such as --trainer.max_epochs=3.
OptionTree override_in_tree(const OptionTree& root, std::string_view path,
                            std::string_view value);

std::string tree_to_json(const OptionValue& tree);

}  // namespace levin::detail
