#include <algorithm>
#include <array>
#include <charconv>
#include <span>

#include <levin/models/pt2/arithmetic.h>
#include <levin/models/pt2/guard.h>

namespace levin::detail::pt2 {
namespace {

using Expression = Guard::Expression;

struct NotArithmetic {};

struct Infix {
  int level;
  std::string_view sign;
  std::string_view function;
};

// Python's precedence, loosest first. A sign comes before its own prefixes.
constexpr int kLevelOfNot = 2;
constexpr int kLevelOfPower = 6;
constexpr std::array<Infix, 15> kInfixes = {{{0, "or ", "or_"},
                                             {1, "and ", "and_"},
                                             {3, "==", "eq"},
                                             {3, "!=", "ne"},
                                             {3, "<=", "le"},
                                             {3, ">=", "ge"},
                                             {3, "<", "lt"},
                                             {3, ">", "gt"},
                                             {4, "+", "add"},
                                             {4, "-", "sub"},
                                             {kLevelOfPower, "**", "pow"},
                                             {5, "*", "mul"},
                                             {5, "//", "floordiv"},
                                             {5, "/", "truediv"},
                                             {5, "%", "mod"}}};

Expression applied(std::string_view name, std::vector<Expression> arguments) {
  const auto function = find_arithmetic(name);
  if (!function) {
    throw NotArithmetic{};
  }

  return [function = *function,
          arguments = std::move(arguments)](const Guard::SizeReader& size) {
    std::vector<c10::IValue> numbers;
    numbers.reserve(arguments.size());
    for (const Expression& argument : arguments) {
      numbers.push_back(argument(size));
    }
    return function(numbers);
  };
}

class GuardParser {
 public:
  GuardParser(std::string_view text, std::span<const std::string> inputs)
      : rest_(text), inputs_(inputs) {}

  Expression whole_text() {
    Expression result = expression(0);
    if (!rest_.empty()) {
      throw NotArithmetic{};
    }
    return result;
  }

 private:
  bool comes(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    return rest_.starts_with(word);
  }

  bool take(std::string_view word) {
    const bool is_there = comes(word);
    rest_.remove_prefix(is_there ? word.size() : 0);
    return is_there;
  }

  void expect(std::string_view word) {
    if (!take(word)) {
      throw NotArithmetic{};
    }
  }

  template <typename Number>
  Number number() {
    Number value = 0;
    const char* first = rest_.data();
    const auto [end, error] =
        std::from_chars(first, first + rest_.size(), value);
    if (error != std::errc()) {
      throw NotArithmetic{};
    }
    rest_.remove_prefix(end - first);
    return value;
  }

  Expression expression(int lowest_level) {
    Expression left = operand();
    while (true) {
      const auto* infix = std::ranges::find_if(
          kInfixes, [&](const Infix& one) { return comes(one.sign); });
      if (infix == kInfixes.end() || infix->level < lowest_level) {
        return left;
      }

      take(infix->sign);
      const bool binds_to_right = infix->level == kLevelOfPower;
      Expression right = expression(infix->level + (binds_to_right ? 0 : 1));
      left = applied(infix->function, {std::move(left), std::move(right)});
    }
  }

  Expression operand() {
    if (take("not ")) {
      return applied("not", {expression(kLevelOfNot)});
    }
    if (take("-")) {
      return applied("neg", {expression(kLevelOfPower)});
    }
    if (take("(")) {
      Expression inner = expression(0);
      expect(")");
      return inner;
    }

    for (size_t input = 0; input < inputs_.size(); ++input) {
      if (take(inputs_[input] + ".size()[")) {
        const auto dimension = number<size_t>();
        expect("]");
        return [=](const Guard::SizeReader& size) {
          return size(input, dimension);
        };
      }
    }

    if (!rest_.empty() && rest_.front() >= '0' && rest_.front() <= '9') {
      return [value = number<double>()](const Guard::SizeReader& /*size*/) {
        return value;
      };
    }
    return function_call();
  }

  Expression function_call() {
    for (const std::string_view module : {"math.", "torch."}) {
      take(module);
    }
    const std::string_view name = rest_.substr(0, rest_.find('('));
    rest_.remove_prefix(name.size());
    expect("(");

    std::vector<Expression> arguments = {expression(0)};
    while (take(",")) {
      // max and min take any number of arguments.
      if (arguments.size() == 2 && !name.ends_with("ite")) {
        arguments = {applied(name, arguments)};
      }
      arguments.push_back(expression(0));
    }
    expect(")");
    return applied(name, std::move(arguments));
  }

  std::string_view rest_;
  std::span<const std::string> inputs_;
};

}  // namespace

std::optional<Guard> parse_guard(const std::string& text,
                                 const std::vector<std::string>& inputs) {
  // This bounds the depth of the recursion.
  constexpr size_t kLongest = 2000;
  if (text.size() > kLongest) {
    return std::nullopt;
  }

  try {
    return Guard{.text = text,
                 .expression = GuardParser(text, inputs).whole_text()};
  } catch (const NotArithmetic&) {
    return std::nullopt;
  }
}

}  // namespace levin::detail::pt2
