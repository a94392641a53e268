// Builds the option tree from nlohmann's stream of parsing events, which,
// unlike its finished document, still shows repeated keys and how a number
// was written.
#include <algorithm>
#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/config/option_tree.h>
#include <levin/core/error.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

/// nlohmann puts an error number and a position before the cause, and has no
/// other way to get at it. This only shortens the message; nothing depends on
/// its words.
std::string_view without_preamble(std::string_view message) {
  for (const std::string_view separator : {"] ", " - "}) {
    if (const auto at = message.find(separator); at != std::string::npos) {
      message.remove_prefix(at + separator.size());
    }
  }
  return message;
}

class TreeBuilder final : public nlohmann::json::json_sax_t {
  using Type = Options::Type;

 public:
  TreeBuilder(std::string_view json, OptionSource source)
      : json_(json),
        input_(std::string(json)),
        source_(std::make_shared<const OptionSource>(std::move(source))) {}

  OptionTree build() {
    nlohmann::json::sax_parse(input_, this,
                              nlohmann::json::input_format_t::json,
                              /*strict=*/true, /*ignore_comments=*/true);
    return root_;
  }

  bool null() override { return add({.type = Type::kNull, .text = "null"}); }

  bool boolean(bool value) override {
    return add({.type = Type::kBool,
                .text = value ? "true" : "false",
                .integer = value ? 1 : 0});
  }

  bool number_integer(int64_t value) override {
    return add({.type = Type::kInteger,
                .text = std::to_string(value),
                .number = static_cast<double>(value),
                .integer = value});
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
    return add({.type = Type::kNumber, .text = text, .number = value});
  }

  bool string(std::string& value) override {
    return add({.type = Type::kString, .text = std::move(value)});
  }

  bool binary(binary_t& /*value*/) override { return false; }

  bool key(std::string& name) override {
    if (open_.back()->find(name)) {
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

    if (follows_trailing_comma(position)) {
      fail(json_.find(',', end_of_value_) + 1,
           fmt::format("remove the comma before the closing {}",
                       json_[position - 1]));
    }
    fail(position, fmt::format("this is not valid JSON: {:.200}",
                               without_preamble(error.what())));
  }

 private:
  bool add(OptionValue value) {
    const Type type = value.type;
    value.source = source_;
    const auto added = std::make_shared<OptionValue>(std::move(value));
    if (open_.empty()) {
      root_ = added;
    } else {
      OptionValue& parent = *open_.back();
      const bool is_item = parent.type == Type::kList;
      parent.set(is_item ? std::to_string(parent.members.size()) : key_, added);
    }
    if (type == Type::kList || type == Type::kObject) {
      open_.push_back(added.get());
    }

    // The parser has read one letter more to find the end of a number.
    const bool is_number = type == Type::kInteger || type == Type::kNumber;
    end_of_value_ = offset() - (is_number ? 1 : 0);
    return true;
  }

  bool open(Type type) {
    if (open_.size() == kDeepestConfig) {
      fail(offset(), fmt::format("nested deeper than the limit of {} levels",
                                 kDeepestConfig));
    }
    return add({.type = type});
  }

  bool close() {
    open_.pop_back();
    end_of_value_ = offset();
    return true;
  }

  /// Whether the parser stopped at a closing bracket that has only a comma
  /// between it and the latest value.
  bool follows_trailing_comma(size_t position) const {
    if (open_.empty() || position <= end_of_value_ || position > json_.size() ||
        json_[position - 1] !=
            (open_.back()->type == Type::kList ? ']' : '}')) {
      return false;
    }
    // Spaces and comments may stand there too, so the library has to tell.
    const auto gap = json_.substr(end_of_value_, position - 1 - end_of_value_);
    return nlohmann::json::accept(fmt::format("[null{}null]", gap),
                                  /*ignore_comments=*/true);
  }

  size_t offset() { return static_cast<size_t>(input_.tellg()); }

  [[noreturn]] void fail(size_t position, std::string_view problem) const {
    const auto before = json_.substr(0, position == 0 ? 0 : position - 1);
    throw Error(fmt::format("{}: line {}: {}", source_->name,
                            std::ranges::count(before, '\n') + 1, problem));
  }

  std::string_view json_;
  std::istringstream input_;
  std::shared_ptr<const OptionSource> source_;
  OptionTree root_;
  std::vector<OptionValue*> open_;  // the lists and objects being filled
  std::string key_;
  size_t end_of_value_ = 0;  // where the latest value ends
};

}  // namespace

OptionTree parse_tree(std::string_view json, OptionSource source) {
  if (json.size() > kLargestConfig) {
    throw Error(fmt::format("{}: is larger than the limit of {} bytes",
                            source.name, kLargestConfig));
  }
  return TreeBuilder(json, std::move(source)).build();
}

}  // namespace levin::detail
