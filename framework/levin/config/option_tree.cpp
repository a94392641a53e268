#include <algorithm>
#include <span>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/config/option_tree.h>
#include <levin/core/error.h>
#include <levin/io/json.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

using Type = Options::Type;

/// The options of one optimizer or plugin would mean nothing to another, so
/// such objects are not merged.
bool names_another_thing(const OptionValue& earlier, const OptionValue& later,
                         std::string_view key) {
  const auto earlier_name = earlier.find("name");
  const auto later_name = later.find("name");
  const bool is_spec =
      key == "optimizer" || key == "lr_scheduler" || earlier.find("options");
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

OptionTree parse_flag_value(std::string_view value,
                            const OptionSource& source) {
  // Only what starts like a list, an object or a string must be valid JSON.
  if (value.find_first_of("[{\"") == 0) {
    return parse_tree(value, source);
  }

  OptionValue unquoted;
  try {
    unquoted = *parse_tree(value, source);
  } catch (const Error&) {
    unquoted = {.source = std::make_shared<const OptionSource>(source),
                .type = Type::kString,
                .text = std::string(value)};
  }
  unquoted.is_from_flag = true;
  return std::make_shared<const OptionValue>(std::move(unquoted));
}

/// A copy of `tree` in which `keys` lead to `value`. `path` is how the flag
/// spelled the keys.
OptionTree with_value_at(const OptionValue& tree,
                         std::span<const std::string> keys,
                         const OptionTree& value, std::string_view path) {
  if (keys.empty()) {
    return value;
  }

  const std::string& key = keys.front();
  auto copy = std::make_shared<OptionValue>(tree);
  OptionTree member = tree.find(key);
  if (!member) {
    const bool lacks_list = tree.type == Type::kAbsent &&
                            path.find("[" + key + "]") != std::string::npos;
    if (tree.type == Type::kList || lacks_list) {
      throw Error(fmt::format("{}: there is no item {} in a list of {}",
                              value->source->name, key, tree.members.size()));
    }
    copy->type = Type::kObject;
    member =
        std::make_shared<OptionValue>(OptionValue{.source = value->source});
  }
  copy->set(key, with_value_at(*member, keys.subspan(1), value, path));
  return copy;
}

Json json_of(const OptionValue& tree) {
  switch (tree.type) {
    case Type::kNull:
      return nullptr;
    case Type::kBool:
      return tree.integer != 0;
    case Type::kInteger:
      return tree.integer;
    case Type::kNumber:
      return tree
          .number;  // it keeps its point: 1 and 1.0 may differ in meaning
    case Type::kString:
      return tree.text;
    case Type::kList: {
      Json list = Json::array();
      for (const auto& item : tree.members) {
        list.push_back(json_of(*item.second));
      }
      return list;
    }
    default: {
      Json object = Json::object();
      for (const auto& [key, member] : tree.members) {
        append_member(object, key, json_of(*member));
      }
      return object;
    }
  }
}

}  // namespace

OptionTree OptionValue::find(std::string_view key) const {
  const auto found = positions.find(key);
  return found == positions.end() ? nullptr : members[found->second].second;
}

void OptionValue::set(const std::string& key, OptionTree member) {
  const auto [position, is_new] = positions.emplace(key, members.size());
  if (is_new) {
    members.emplace_back(key, std::move(member));
  } else {
    members[position->second].second = std::move(member);
  }
}

OptionTree merge_trees(const OptionTree& earlier, const OptionTree& later,
                       std::string_view key) {
  if (later->type == Type::kAbsent) {
    return earlier;
  }
  if (earlier->type != Type::kObject || later->type != Type::kObject ||
      earlier->members.empty() || names_another_thing(*earlier, *later, key)) {
    return later;
  }

  auto merged = std::make_shared<OptionValue>(*earlier);
  for (const auto& [name, member] : later->members) {
    const OptionTree before = earlier->find(name);
    merged->set(name, before ? merge_trees(before, member, name) : member);
  }
  return merged;
}

OptionTree override_in_tree(const OptionTree& root, std::string_view path,
                            std::string_view value) {
  const OptionSource source{.name = fmt::format("--{}", abridged(path)),
                            .folder = std::filesystem::current_path()};
  const OptionTree replacement = parse_flag_value(value, source);
  const Names keys = split_path(path);
  if (keys.size() > kDeepestConfig || std::ranges::count(keys, "") > 0) {
    throw Error(source.name + ": expected a path such as trainer.max_epochs");
  }
  return with_value_at(*root, keys, replacement, path);
}

std::string tree_to_json(const OptionValue& tree) {
  return indented_json(json_of(tree));
}

}  // namespace levin::detail
