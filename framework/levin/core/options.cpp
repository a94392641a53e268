#include <cmath>
#include <cstdlib>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/file.h>
#include <levin/core/option_tree.h>
#include <levin/core/options.h>
#include <levin/core/tensors.h>
#include <levin/core/text.h>
#include <levin/core/variables.h>

namespace levin {
namespace {

using detail::OptionNode;
using detail::OptionPath;

std::string spelled(const OptionPath* path) {
  if (path == nullptr) {
    return "";
  }
  const auto before = spelled(path->parent.get());
  const auto key = detail::abridged(path->key);
  if (path->is_item) {
    return fmt::format("{}[{}]", before, key);
  }
  return before.empty() ? key : fmt::format("{}.{}", before, key);
}

std::string found_text(const OptionNode& node) {
  switch (node.type) {
    case Options::Type::kString:
      return fmt::format("the string \"{}\"", detail::abridged(node.text));
    case Options::Type::kList:
      return "a list";
    case Options::Type::kObject:
      return "an object";
    default:
      return detail::abridged(node.text);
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

detail::Names child_keys(const OptionNode& node, bool asked_for) {
  detail::Names keys;
  for (const auto& child : node.children) {
    if (child->was_asked_for == asked_for) {
      keys.push_back(child->path->key);
    }
  }
  return keys;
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

Options::Options() : Options(parse("{}")) {}

Options::Options(std::shared_ptr<OptionNode> node) : node_(std::move(node)) {}

Options Options::load(const std::filesystem::path& file) {
  return Options(detail::parse_tree(
      detail::read_text(file, detail::kLargestConfig),
      {.name = file.string(),
       .folder = std::filesystem::absolute(file).parent_path()}));
}

Options Options::parse(std::string_view json) {
  return Options(detail::parse_tree(json, {.name = "config", .folder = {}}));
}

Options Options::operator[](std::string_view key) const {
  if (has_value() && type() != Type::kObject) {
    fail_expecting("an object");
  }
  auto child = detail::find_child(*node_, key);
  if (!child) {
    child = detail::add_child(node_, std::string(key), false);
  }
  child->was_asked_for = true;
  return Options(child);
}

bool Options::contains(std::string_view key) const {
  return (*this)[key].has_value();
}

std::vector<std::string> Options::keys() const {
  if (has_value() && type() != Type::kObject) {
    fail_expecting("an object");
  }
  std::vector<std::string> keys;
  for (const auto& child : node_->children) {
    if (child->type != Type::kAbsent) {
      keys.push_back(child->path->key);
    }
  }
  return keys;
}

std::vector<Options> Options::items() const {
  if (!has_value()) {
    return {};
  }
  if (type() != Type::kList) {
    fail_expecting("a list");
  }
  std::vector<Options> items;
  for (const auto& child : node_->children) {
    child->was_asked_for = true;
    items.push_back(Options(child));
  }
  return items;
}

Options::Type Options::type() const {
  return node_->type;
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
  const auto path = spelled(node_->path.get());
  const auto& source = node_->source->name;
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
    for (const auto& key : child_keys(*parent, false)) {
      if (!detail::did_you_mean(key, {node_->path->key}).empty()) {
        hint = fmt::format(" Is \"{}\" a misspelling of it?", key);
      }
    }
  }
  fail("this key is required, but is missing." + hint);
}

void Options::fail_expecting(std::string_view expected) const {
  expect_present();
  fail(fmt::format("expected {}, found {}", expected, found_text(*node_)));
}

void Options::reject_unknown_keys() const {
  const auto known = child_keys(*node_, true);
  for (const auto& child : node_->children) {
    if (!child->was_asked_for && !child->path->is_item) {
      Options(child).fail(
          fmt::format("unknown key.{} Known here: {}",
                      detail::did_you_mean(child->path->key, known),
                      detail::quoted_list(known)));
    }
    if (!child_keys(*child, true).empty()) {
      Options(child).reject_unknown_keys();
    }
  }
}

Options Options::merged(const Options& later) const {
  auto copy = std::make_shared<OptionNode>();
  copy->path = node_->path;
  detail::assign_tree(copy, *node_);
  if (later.type() != Type::kObject || !later.keys().empty()) {
    detail::merge_tree(copy, *later.node_);
  }
  return Options(copy);
}

Options Options::with(std::string_view path, std::string_view value) const {
  Options copy = merged(Options());
  detail::override_in_tree(copy.node_, path, value);
  return copy;
}

std::string Options::to_json() const {
  return detail::tree_to_json(*node_);
}

bool Options::as_bool() const {
  if (type() != Type::kBool) {
    fail_expecting("true or false");
  }
  return node_->integer != 0;
}

int64_t Options::as_integer(const Range& range) const {
  // 1e3 is a whole number too, as long as a double holds it exactly.
  const double number = node_->number;
  const bool is_whole =
      type() == Type::kInteger ||
      (type() == Type::kNumber && std::trunc(number) == number &&
       std::abs(number) < 9e15);
  if (!is_whole || !is_within(number, range)) {
    fail_expecting(expectation("a whole number", range, number));
  }
  return type() == Type::kInteger ? node_->integer
                                  : static_cast<int64_t>(number);
}

double Options::as_number(const Range& range) const {
  const bool is_number = type() == Type::kInteger || type() == Type::kNumber;
  if (!is_number || !is_within(node_->number, range)) {
    fail_expecting(expectation("a number", range, node_->number));
  }
  return node_->number;
}

std::string Options::as_string() const {
  if (type() != Type::kString && !node_->is_from_flag) {
    fail_expecting("a string");
  }
  node_->resolved = detail::json_string(node_->text);
  return node_->text;
}

std::filesystem::path Options::as_path() const {
  const auto written = as_string();
  if (written.empty()) {
    fail_expecting("a path");
  }
  std::filesystem::path path = node_->source->folder / written;
  if (written == "~" || written.starts_with("~/")) {
    const auto home = detail::variable("HOME");
    if (!home) {
      fail("starts with ~, but HOME is not set");
    }
    path = *home + written.substr(1);
  }
  path = without_dots(std::filesystem::absolute(path));
  node_->resolved = detail::json_string(path.string());
  return path;
}

at::Tensor Options::as_tensor() const {
  std::vector<int64_t> shape;
  for (const OptionNode* level = node_.get(); level->type == Type::kList;
       level = level->children.front().get()) {
    shape.push_back(std::ssize(level->children));
    if (level->children.empty()) {
      break;
    }
  }

  std::vector<double> values;
  flatten(*this, shape, values);
  return detail::tensor_of_numbers(values).view(shape);
}

void Options::remember_default(bool value) const {
  node_->resolved = value ? "true" : "false";
}

void Options::remember_default(int64_t value) const {
  node_->resolved = std::to_string(value);
}

void Options::remember_default(double value) const {
  if (!std::isfinite(value)) {
    return;  // JSON cannot say it, and leaving it out means the same
  }
  // Keep the point: in places 1 and 1.0 mean different things.
  node_->resolved = fmt::format("{}", value);
  if (node_->resolved.find_first_of(".e") == std::string::npos) {
    node_->resolved += ".0";
  }
}

void Options::remember_default(const std::string& value) const {
  node_->resolved = detail::json_string(value);
}

Options Options::default_item(size_t index) const {
  if (index == node_->children.size()) {
    detail::add_child(node_, std::to_string(index), true);
  }
  return Options(node_->children[index]);
}

}  // namespace levin
