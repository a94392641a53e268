#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include <levin/config/option_node.h>
#include <levin/core/error.h>
#include <levin/core/options.h>
#include <levin/core/tensors.h>
#include <levin/support/env.h>
#include <levin/support/file.h>
#include <levin/support/text.h>

namespace levin {
namespace {

using detail::OptionNode;
using detail::OptionValue;

/// Records what a reader got in place of what was written.
void resolve_as(OptionNode& node, OptionValue value) {
  value.source = node.value->source;
  node.resolved = std::make_shared<const OptionValue>(std::move(value));
}

std::string found_text(const OptionValue& value) {
  switch (value.type) {
    case Options::Type::kString:
      return fmt::format("the string \"{}\"", detail::abridged(value.text));
    case Options::Type::kList:
      return "a list";
    case Options::Type::kObject:
      return "an object";
    default:
      return detail::abridged(value.text);
  }
}

bool is_within(double value, const Range& range) {
  return (range.excludes_low ? value > range.low : value >= range.low) &&
         (range.excludes_high ? value < range.high : value <= range.high);
}

/// "a number of at least 0 and below 1". A bound that only says what an
/// integer type can hold is left out unless `value` breaks it.
std::string expectation(std::string_view kind, const Range& range,
                        double value) {
  constexpr double kTypeLimit = 2e9;
  std::string text(kind);
  const bool has_low = range.low > -kTypeLimit || value < range.low;
  if (has_low) {
    text += fmt::format(" {} {}", range.excludes_low ? "above" : "of at least",
                        range.low);
  }
  if (range.high < kTypeLimit || value > range.high) {
    text += fmt::format("{} {} {}", has_low ? " and" : "",
                        range.excludes_high ? "below" : "at most", range.high);
  }
  return text;
}

/// After a symbolic link, ".." leads to the parent of its target.
std::filesystem::path without_dots(const std::filesystem::path& path) {
  if (std::ranges::count(path, "..") > 0) {
    std::error_code failure;
    if (auto real = std::filesystem::weakly_canonical(path, failure);
        !failure) {
      return real;
    }
  }
  return path.lexically_normal();
}

void flatten(const Options& value, c10::IntArrayRef shape,
             std::vector<double>& into) {
  if (!shape.empty()) {
    const auto items = value.items();
    if (std::ssize(items) != shape[0]) {
      value.fail(fmt::format("expected {} items like the first row, found {}",
                             shape[0], items.size()));
    }
    for (const auto& item : items) {
      flatten(item, shape.slice(1), into);
    }
    return;
  }

  if (value.type() == Options::Type::kString) {
    const auto text = value.as<std::string>();
    if (text == "nan" || text == "inf" || text == "-inf") {
      into.push_back(std::strtod(text.c_str(), nullptr));
      return;
    }
  }
  into.push_back(value.as<double>());
}

}  // namespace

Options detail::resolved_copy(const Options& options) {
  return options.with_tree(options.node_->resolved_tree());
}

Options::Options() : Options(parse("{}")) {}

Options::Options(std::shared_ptr<OptionNode> node) : node_(std::move(node)) {}

Options Options::load(const std::filesystem::path& file) {
  auto tree = detail::parse_tree(
      detail::read_text(file, detail::kLargestConfig),
      {.name = file.string(),
       .folder = std::filesystem::absolute(file).parent_path()});
  return Options(std::make_shared<OptionNode>(std::move(tree), nullptr));
}

Options Options::parse(std::string_view json) {
  auto tree = detail::parse_tree(json, {.name = "config", .folder = {}});
  return Options(std::make_shared<OptionNode>(std::move(tree), nullptr));
}

Options Options::with_tree(detail::OptionTree tree) const {
  return Options(std::make_shared<OptionNode>(std::move(tree), node_->path));
}

Options Options::operator[](std::string_view key) const {
  if (has_value() && type() != Type::kObject) {
    fail_expecting("an object");
  }
  return Options(node_->ask_for(key, /*is_item=*/false));
}

bool Options::contains(std::string_view key) const {
  return (*this)[key].has_value();
}

std::vector<std::string> Options::keys() const {
  if (has_value() && type() != Type::kObject) {
    fail_expecting("an object");
  }
  std::vector<std::string> keys;
  for (const auto& member : node_->value->members) {
    keys.push_back(member.first);
  }
  return keys;
}

std::vector<Options> Options::items() const {
  if (has_value() && type() != Type::kList) {
    fail_expecting("a list");
  }
  std::vector<Options> items;
  for (const auto& member : node_->value->members) {
    items.push_back(Options(node_->ask_for(member.first, /*is_item=*/true)));
  }
  return items;
}

Options::Type Options::type() const {
  return node_->value->type;
}

bool Options::has_value() const {
  return type() != Type::kAbsent && type() != Type::kNull;
}

std::string Options::get(std::string_view key, const char* fallback) const {
  return get(key, std::string(fallback));
}

std::string Options::choice(std::string_view key,
                            const std::vector<std::string>& choices) const {
  auto chosen = get(key, choices.at(0));
  if (std::ranges::find(choices, chosen) == choices.end()) {
    (*this)[key].fail(fmt::format(
        "expected one of {}, found \"{}\".{}", detail::quoted_list(choices),
        detail::abridged(chosen), detail::did_you_mean(chosen, choices)));
  }
  return chosen;
}

std::string Options::place() const {
  const auto path = node_->spelled_path();
  const auto& source = node_->value->source->name;
  if (path.empty() || source == "--" + path) {
    return source;
  }
  return fmt::format("{}: {}", source, path);
}

void Options::fail(std::string_view problem) const {
  throw Error(fmt::format("{}: {}", place(), problem));
}

void Options::expect_present() const {
  if (type() != Type::kAbsent) {
    return;
  }
  // A required key that is missing is most often there, but misspelled.
  std::string hint;
  if (const auto parent = node_->parent.lock()) {
    for (const auto& key : parent->unknown_keys()) {
      if (!detail::did_you_mean(key, {node_->path->key}).empty()) {
        hint = fmt::format(" Is \"{}\" a misspelling of it?", key);
      }
    }
  }
  fail("this key is required, but is missing." + hint);
}

void Options::fail_expecting(std::string_view expected) const {
  expect_present();
  fail(fmt::format("expected {}, found {}", expected,
                   found_text(*node_->value)));
}

void Options::reject_unknown_keys() const {
  if (const auto unknown = node_->unknown_keys(); !unknown.empty()) {
    const auto known = node_->known_keys();
    Options(node_->peek_at(unknown.front(), /*is_item=*/false))
        .fail(fmt::format("unknown key.{} Known here: {}",
                          detail::did_you_mean(unknown.front(), known),
                          detail::quoted_list(known)));
  }
  for (const auto& child : node_->asked) {
    if (!child->asked.empty()) {
      Options(child).reject_unknown_keys();
    }
  }
}

Options Options::merged(const Options& later) const {
  if (later.type() == Type::kObject && later.keys().empty()) {
    return with_tree(node_->value);
  }
  return with_tree(detail::merge_trees(node_->value, later.node_->value,
                                       node_->path ? node_->path->key : ""));
}

Options Options::with(std::string_view path, std::string_view value) const {
  return with_tree(detail::override_in_tree(node_->value, path, value));
}

std::string Options::to_json() const {
  return detail::tree_to_json(*node_->resolved_tree());
}

bool Options::as_bool() const {
  if (type() != Type::kBool) {
    fail_expecting("true or false");
  }
  return node_->value->integer != 0;
}

int64_t Options::as_integer(const Range& range) const {
  // 1e3 is a whole number too, as long as a double holds it exactly.
  const double number = node_->value->number;
  const bool is_whole =
      type() == Type::kInteger ||
      (type() == Type::kNumber && std::trunc(number) == number &&
       std::abs(number) < 9e15);
  if (!is_whole || !is_within(number, range)) {
    fail_expecting(expectation("a whole number", range, number));
  }
  return type() == Type::kInteger ? node_->value->integer
                                  : static_cast<int64_t>(number);
}

double Options::as_number(const Range& range) const {
  const bool is_number = type() == Type::kInteger || type() == Type::kNumber;
  if (!is_number || !is_within(node_->value->number, range)) {
    fail_expecting(expectation("a number", range, node_->value->number));
  }
  return node_->value->number;
}

std::string Options::as_string() const {
  if (type() != Type::kString && !node_->value->is_from_flag) {
    fail_expecting("a string");
  }
  const std::string& text = node_->value->text;
  if (type() != Type::kString && !node_->resolved) {
    resolve_as(*node_, {.type = Type::kString, .text = text});
  }
  return text;
}

std::filesystem::path Options::as_path() const {
  const auto written = as_string();
  if (written.empty()) {
    fail_expecting("a path");
  }
  std::filesystem::path path = node_->value->source->folder / written;
  if (written == "~" || written.starts_with("~/")) {
    const auto home = detail::env_variable("HOME");
    if (!home) {
      fail("starts with ~, but HOME is not set");
    }
    path = *home + written.substr(1);
  }
  path = without_dots(std::filesystem::absolute(path));
  resolve_as(*node_, {.type = Type::kString, .text = path});
  return path;
}

at::Tensor Options::as_tensor() const {
  std::vector<int64_t> shape;
  for (const OptionValue* level = node_->value.get();
       level->type == Type::kList;
       level = level->members.front().second.get()) {
    shape.push_back(std::ssize(level->members));
    if (level->members.empty()) {
      break;
    }
  }

  std::vector<double> values;
  flatten(*this, shape, values);
  return detail::tensor_of_numbers(values).view(shape);
}

void Options::remember_default(bool value) const {
  resolve_as(*node_, {.type = Type::kBool, .integer = value ? 1 : 0});
}

void Options::remember_default(int64_t value) const {
  resolve_as(*node_, {.type = Type::kInteger,
                      .number = static_cast<double>(value),
                      .integer = value});
}

void Options::remember_default(double value) const {
  // JSON cannot spell any other number, and leaving it out means the same.
  if (std::isfinite(value)) {
    resolve_as(*node_, {.type = Type::kNumber, .number = value});
  }
}

void Options::remember_default(const std::string& value) const {
  resolve_as(*node_, {.type = Type::kString, .text = value});
}

Options Options::default_item(size_t index) const {
  return Options(node_->ask_for(std::to_string(index), /*is_item=*/true));
}

}  // namespace levin
