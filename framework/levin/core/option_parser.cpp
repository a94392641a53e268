// Builds the option tree from nlohmann's stream of parsing events, which,
// unlike its finished document, still shows repeated keys and how a number
// was written.
#include <algorithm>
#include <sstream>
#include <unordered_set>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/core/option_tree.h>
#include <levin/core/text.h>

namespace levin::detail {
namespace {

class TreeBuilder final : public nlohmann::json::json_sax_t {
  using Type = Options::Type;

 public:
  TreeBuilder(std::string_view json, OptionSource source)
      : json_(json), input_(std::string(json)) {
    root_->source = std::make_shared<const OptionSource>(std::move(source));
  }

  OptionNodePtr build() {
    nlohmann::json::sax_parse(input_, this,
                              nlohmann::json::input_format_t::json,
                              /*strict=*/true, /*ignore_comments=*/true);
    return root_;
  }

  bool null() override { return add(Type::kNull, "null") != nullptr; }

  bool boolean(bool value) override {
    add(Type::kBool, value ? "true" : "false")->integer = value ? 1 : 0;
    return true;
  }

  bool number_integer(int64_t value) override {
    const auto node = add(Type::kInteger, std::to_string(value));
    node->integer = value;
    node->number = static_cast<double>(value);
    return true;
  }

  bool number_unsigned(uint64_t value) override {
    if (value > static_cast<uint64_t>(std::numeric_limits<int64_t>::max())) {
      return number_float(static_cast<double>(value), std::to_string(value));
    }
    return number_integer(static_cast<int64_t>(value));
  }

  bool number_float(double value, const std::string& written) override {
    // nlohmann hands the text over with the locale's decimal point.
    std::string text = written;
    std::ranges::replace(text, ',', '.');
    add(Type::kNumber, std::move(text))->number = value;
    return true;
  }

  bool string(std::string& value) override {
    return add(Type::kString, std::move(value)) != nullptr;
  }

  bool binary(binary_t& /*value*/) override { return false; }

  bool key(std::string& name) override {
    if (!open_.back().keys.insert(name).second) {
      fail(offset(), fmt::format("the key \"{}\" appears twice in one object",
                                 abridged(name)));
    }
    key_ = std::move(name);
    return true;
  }

  bool start_object(size_t /*size*/) override { return open(Type::kObject); }
  bool start_array(size_t /*size*/) override { return open(Type::kList); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    if (trimmed(json_).empty()) {
      fail(0, "expected a JSON object, found nothing");
    }

    std::string_view cause = error.what();
    const bool is_in_list =
        !open_.empty() && open_.back().node->type == Type::kList;
    if (cause.find(is_in_list ? "unexpected ']'; expected '['"
                              : "unexpected '}'; expected string literal") !=
        std::string::npos) {
      // The parser reads one letter past a number, which may be that comma.
      fail(json_.find(',', end_of_value_ - 1) + 1,
           fmt::format("remove the comma before the closing {}",
                       is_in_list ? ']' : '}'));
    }

    // Keep nlohmann's cause, without its error number and position.
    for (const std::string_view separator : {"] ", " - "}) {
      if (const auto at = cause.find(separator); at != std::string::npos) {
        cause.remove_prefix(at + separator.size());
      }
    }
    fail(position, fmt::format("this is not valid JSON: {:.200}", cause));
  }

 private:
  struct Container {
    OptionNodePtr node;
    std::unordered_set<std::string> keys;
  };

  OptionNodePtr add(Type type, std::string text) {
    OptionNodePtr node = root_;
    if (!open_.empty()) {
      const auto& parent = open_.back().node;
      const bool is_item = parent->type == Type::kList;
      node = add_child(parent,
                       is_item ? std::to_string(parent->children.size()) : key_,
                       is_item);
    }
    node->type = type;
    node->text = std::move(text);
    end_of_value_ = offset();
    return node;
  }

  bool open(Type type) {
    if (open_.size() == kDeepestConfig) {
      fail(offset(), fmt::format("nested deeper than the limit of {} levels",
                                 kDeepestConfig));
    }
    open_.push_back({.node = add(type, ""), .keys = {}});
    return true;
  }

  bool close() {
    open_.pop_back();
    end_of_value_ = offset();
    return true;
  }

  size_t offset() { return static_cast<size_t>(input_.tellg()); }

  [[noreturn]] void fail(size_t position, std::string_view problem) const {
    const auto before = json_.substr(0, position == 0 ? 0 : position - 1);
    throw Error(fmt::format("{}: line {}: {}", root_->source->name,
                            std::ranges::count(before, '\n') + 1, problem));
  }

  std::string_view json_;
  std::istringstream input_;
  OptionNodePtr root_ = std::make_shared<OptionNode>();
  std::vector<Container> open_;
  std::string key_;
  size_t end_of_value_ = 0;  // of the latest one
};

}  // namespace

OptionNodePtr parse_tree(std::string_view json, OptionSource source) {
  if (json.size() > kLargestConfig) {
    throw Error(fmt::format("{}: is larger than the limit of {} bytes",
                            source.name, kLargestConfig));
  }
  return TreeBuilder(json, std::move(source)).build();
}

}  // namespace levin::detail
