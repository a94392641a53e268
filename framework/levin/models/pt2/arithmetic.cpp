#include <cmath>
#include <map>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/models/pt2/arithmetic.h>

namespace levin::detail::pt2 {
namespace {

using Numbers = c10::ArrayRef<c10::IValue>;

void check_count(Numbers numbers, size_t expected) {
  if (numbers.size() != expected) {
    throw Error(fmt::format("a function of sizes got {} numbers, expected {}",
                            numbers.size(), expected));
  }
}

int64_t whole(double value) {
  constexpr double kLargest = 0x1p53;
  if (!(std::abs(value) <= kLargest)) {
    throw Error(fmt::format("a size came out as {}", value));
  }
  return static_cast<int64_t>(value);
}

enum class Gives : uint8_t { kInteger, kFloat, kBool, kKindOfOperands };

/// Sizes are far below 2^53, so a double holds them exactly.
template <Gives kGives, auto kFunction>
c10::IValue compute(Numbers numbers) {
  constexpr bool kIsUnary = std::is_invocable_v<decltype(kFunction), double>;
  check_count(numbers, kIsUnary ? 1 : 2);

  double result = 0;
  const double first = numbers.front().toScalar().toDouble();
  if constexpr (kIsUnary) {
    result = kFunction(first);
  } else {
    result = kFunction(first, numbers.back().toScalar().toDouble());
  }

  const bool has_float =
      numbers.front().isDouble() || numbers.back().isDouble();
  if (kGives == Gives::kBool) {
    return result != 0;
  }
  if (kGives == Gives::kFloat ||
      (kGives == Gives::kKindOfOperands &&
       (has_float || result != std::floor(result)))) {
    return result;
  }
  return whole(result);
}

c10::IValue choose(Numbers numbers) {
  check_count(numbers, 3);
  return numbers[0].toScalar().toBool() ? numbers[1] : numbers[2];
}

/// On bools, & and | give bools.
template <auto kFunction>
c10::IValue bitwise(Numbers numbers) {
  check_count(numbers, 2);
  const int64_t result =
      kFunction(numbers[0].toScalar().toLong(), numbers[1].toScalar().toLong());
  return numbers[0].isBool() && numbers[1].isBool() ? c10::IValue(result != 0)
                                                    : c10::IValue(result);
}

double floor_quotient(double a, double b) {
  return std::floor(a / b);
}

double floor_remainder(double a, double b) {
  return a - (b * floor_quotient(a, b));
}

double power(double a, double b) {
  return std::pow(a, b);
}

double shifted_left(double a, double b) {
  return a * std::exp2(b);
}

double shifted_right(double a, double b) {
  return floor_quotient(a, std::exp2(b));
}

double larger(double a, double b) {
  return std::max(a, b);
}

double smaller(double a, double b) {
  return std::min(a, b);
}

double unchanged(double a) {
  return a;
}

double magnitude(double a) {
  return std::abs(a);
}

double root(double a) {
  return std::sqrt(a);
}

double truncated(double a) {
  return std::trunc(a);
}

double rounded_down(double a) {
  return std::floor(a);
}

double rounded_up(double a) {
  return std::ceil(a);
}

double rounded(double a) {
  return std::nearbyint(a);
}

}  // namespace

std::optional<Arithmetic> find_arithmetic(std::string_view name) {
  using enum Gives;
  static const std::map<std::string_view, Arithmetic> functions = {
      {"add", compute<kKindOfOperands, std::plus<double>{}>},
      {"sub", compute<kKindOfOperands, std::minus<double>{}>},
      {"mul", compute<kKindOfOperands, std::multiplies<double>{}>},
      {"truediv", compute<kFloat, std::divides<double>{}>},
      {"floordiv", compute<kKindOfOperands, floor_quotient>},
      {"mod", compute<kKindOfOperands, floor_remainder>},
      {"pow", compute<kKindOfOperands, power>},
      {"lshift", compute<kInteger, shifted_left>},
      {"rshift", compute<kInteger, shifted_right>},
      {"max", compute<kKindOfOperands, larger>},
      {"min", compute<kKindOfOperands, smaller>},
      {"neg", compute<kKindOfOperands, std::negate<double>{}>},
      {"pos", compute<kKindOfOperands, unchanged>},
      {"abs", compute<kKindOfOperands, magnitude>},
      {"sqrt", compute<kFloat, root>},
      {"float", compute<kFloat, unchanged>},
      {"int", compute<kInteger, truncated>},
      {"trunc", compute<kInteger, truncated>},
      {"floor", compute<kInteger, rounded_down>},
      {"ceil", compute<kInteger, rounded_up>},
      {"round", compute<kInteger, rounded>},
      {"eq", compute<kBool, std::equal_to<double>{}>},
      {"ne", compute<kBool, std::not_equal_to<double>{}>},
      {"lt", compute<kBool, std::less<double>{}>},
      {"le", compute<kBool, std::less_equal<double>{}>},
      {"gt", compute<kBool, std::greater<double>{}>},
      {"ge", compute<kBool, std::greater_equal<double>{}>},
      {"not", compute<kBool, std::logical_not<double>{}>},
      {"and_", bitwise<std::bit_and<int64_t>{}>},
      {"or_", bitwise<std::bit_or<int64_t>{}>},
      {"ite", choose}};

  for (const std::string_view prefix : {"sym_", "_sym_"}) {
    name.remove_prefix(name.starts_with(prefix) ? prefix.size() : 0);
  }
  const auto found = functions.find(name);
  return found == functions.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace levin::detail::pt2
