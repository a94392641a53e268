// To add an operator, give it a row in one of the tables. Its formula must
// round where LibTorch's kernel rounds. If that kernel adds to a product, a
// compiler may have fused the two, so such an operator needs a Routine instead.
#include <cmath>
#include <map>

#include <ATen/WrapDimUtils.h>
#include <ATen/core/Reduction.h>

#include <levin/compile/plan/formulas.h>

namespace levin::detail::compile {
namespace formulas {

using enum Primitive;
using Formula = std::optional<Expression>;
using Table = std::map<std::string, Formula (*)(const Call&)>;

Expression number(float value) {
  return {value};
}

template <typename... Inputs>
Expression of(Primitive function, const Inputs&... inputs) {
  return {function, {inputs...}};
}

Expression is_true(const Expression& value) {
  return of(kNotEqual, value, number(0));
}

template <Primitive kFunction>
Formula unary(const Call& call) {
  return of(kFunction, call[0]);
}

template <Primitive kFunction, size_t kFirst = 0>
Formula binary(const Call& call) {
  return of(kFunction, call[kFirst], call[1 - kFirst]);
}

/// The third argument is a factor for the second.
template <Primitive kFunction, size_t kFirst = 0>
Formula unscaled(const Call& call) {
  return call.equals(2, 1) ? binary<kFunction, kFirst>(call) : std::nullopt;
}

/// A NaN in either input comes out.
template <Primitive kBound>
Formula extreme(const Call& call) {
  return of(kWhere, of(kEqual, call[1], call[1]), of(kBound, call[0], call[1]),
            call[1]);
}

Formula bounded(Formula value, Primitive bound, const Call& call,
                size_t argument) {
  const c10::IValue& limit = call.arguments()[argument];
  if (!value || limit.isNone()) {
    return value;
  }
  return std::isnan(limit.toScalar().toDouble())
             ? Formula()
             : of(bound, *value, call[argument]);
}

template <Primitive kBound>
Formula clamp_one_side(const Call& call) {
  return bounded(call[0], kBound, call, 1);
}

Formula clamp(const Call& call) {
  return bounded(clamp_one_side<kAtLeast>(call), kAtMost, call, 2);
}

Formula power(const Call& call) {
  const Expression square = of(kMultiply, call[0], call[0]);
  return call.equals(1, 0)   ? number(1)
         : call.equals(1, 1) ? call[0]
         : call.equals(1, 2) ? square
         : call.equals(1, 3) ? of(kMultiply, square, call[0])
                             : Formula();
}

Formula sign(const Call& call) {
  return of(kSubtract, of(kLess, number(0), call[0]),
            of(kLess, call[0], number(0)));
}

/// The first argument, times the slope where the argument kInput is not above
/// 0.
template <size_t kInput>
Formula leak(const Call& call) {
  return of(kWhere, of(kLess, number(0), call[kInput]), call[0],
            of(kMultiply, call[0], call[kInput + 1]));
}

Formula squared_error_backward(const Call& call) {
  const auto count = static_cast<double>(call.list(1)[0].geometry.numel());
  const double factor = call.integer(3) == at::Reduction::Mean ? 2 / count : 2;
  return of(kMultiply,
            of(kMultiply, number(static_cast<float>(factor)),
               of(kSubtract, call[1], call[2])),
            call[0]);
}

/// For a result in float32. The keys are names without "aten::", and also stand
/// for the forms that work in place.
const Table& arithmetic() {
  static const Table table = {
      {"abs", unary<kAbs>},
      {"add.Scalar", unscaled<kAdd>},
      {"add.Tensor", unscaled<kAdd>},
      {"clamp", clamp},
      {"clamp_max", clamp_one_side<kAtMost>},
      {"clamp_min", clamp_one_side<kAtLeast>},
      {"div.Scalar", binary<kDivide>},
      {"div.Tensor", binary<kDivide>},
      {"hardtanh", clamp},
      {"leaky_relu", leak<0>},
      {"leaky_relu_backward", leak<1>},
      {"masked_fill.Scalar",
       [](const Call& call) -> Formula {
         return of(kWhere, call[1], call[2], call[0]);
       }},
      {"maximum", extreme<kAtLeast>},
      {"minimum", extreme<kAtMost>},
      {"mse_loss_backward", squared_error_backward},
      {"mul.Scalar", binary<kMultiply>},
      {"mul.Tensor", binary<kMultiply>},
      {"neg", unary<kNegate>},
      {"pow.Tensor_Scalar", power},
      {"reciprocal",
       [](const Call& call) -> Formula {
         return of(kDivide, number(1), call[0]);
       }},
      {"relu",
       [](const Call& call) -> Formula {
         return of(kAtLeast, call[0], number(0));
       }},
      {"rsqrt",
       [](const Call& call) -> Formula {
         return of(kDivide, number(1), of(kSqrt, call[0]));
       }},
      {"rsub.Scalar", unscaled<kSubtract, 1>},
      {"sgn", sign},
      {"sigmoid_backward",
       [](const Call& call) -> Formula {
         return of(kMultiply,
                   of(kMultiply, call[0], of(kSubtract, number(1), call[1])),
                   call[1]);
       }},
      {"sign", sign},
      {"sub.Scalar", unscaled<kSubtract>},
      {"sub.Tensor", unscaled<kSubtract>},
      {"threshold_backward",
       [](const Call& call) -> Formula {
         return of(kUnlessAtMost, call[0], call[1], call[2]);
       }},
      {"where.self", [](const Call& call) -> Formula {
         return of(kWhere, call[0], call[1], call[2]);
       }}};
  return table;
}

template <size_t kArgument>
Formula copy(const Call& call) {
  return call[kArgument];
}

template <int kNumber>
Formula constant(const Call& /*call*/) {
  return number(kNumber);
}

Formula both(const Call& call) {
  return of(kWhere, call[0], is_true(call[1]), number(0));
}

Formula either(const Call& call) {
  return of(kWhere, call[0], number(1), is_true(call[1]));
}

Formula opposite(const Call& call) {
  return of(kEqual, call[0], number(0));
}

/// For a result in float32 or bool.
const Table& logic_and_copies() {
  static const Table table = {{"eq.Scalar", binary<kEqual>},
                              {"eq.Tensor", binary<kEqual>},
                              {"ne.Scalar", binary<kNotEqual>},
                              {"ne.Tensor", binary<kNotEqual>},
                              {"lt.Scalar", binary<kLess>},
                              {"lt.Tensor", binary<kLess>},
                              {"le.Scalar", binary<kLessOrEqual>},
                              {"le.Tensor", binary<kLessOrEqual>},
                              {"gt.Scalar", binary<kLess, 1>},
                              {"gt.Tensor", binary<kLess, 1>},
                              {"ge.Scalar", binary<kLessOrEqual, 1>},
                              {"ge.Tensor", binary<kLessOrEqual, 1>},
                              {"bitwise_and.Tensor", both},
                              {"bitwise_not", opposite},
                              {"bitwise_or.Tensor", either},
                              {"logical_and", both},
                              {"logical_not", opposite},
                              {"logical_or", either},

                              {"_to_copy", copy<0>},
                              {"clone", copy<0>},
                              {"copy", copy<1>},
                              {"fill.Scalar", copy<1>},
                              {"fill.Tensor", copy<1>},
                              {"full", copy<1>},
                              {"full_like", copy<1>},
                              {"scalar_tensor", copy<0>},
                              {"new_ones", constant<1>},
                              {"new_zeros", constant<0>},
                              {"ones", constant<1>},
                              {"ones_like", constant<1>},
                              {"zero", constant<0>},
                              {"zeros", constant<0>},
                              {"zeros_like", constant<0>}};
  return table;
}

/// The part of the call's target that `view` picks.
template <typename View>
Value part_of(const Call& call, const View& view) {
  return {call.target().buffer,
          Geometry::of(view(stand_in(call.target().geometry)))};
}

/// For operators that put their result together from parts.
std::vector<Assignment> in_pieces(const std::string& key, const Call& call) {
  const auto zeros_around = [&](const auto& view) -> std::vector<Assignment> {
    return {{call.target(), number(0)}, {part_of(call, view), call[0]}};
  };
  if (key == "select_backward") {
    return zeros_around([&](const at::Tensor& whole) {
      return whole.select(call.integer(2), call.integer(3));
    });
  }
  if (key == "slice_backward") {
    return zeros_around([&](const at::Tensor& whole) {
      return whole.slice(call.integer(2), call.integer(3), call.integer(4),
                         call.integer(5));
    });
  }
  if (key != "cat" && key != "stack") {
    return {};
  }

  std::vector<Assignment> parts;
  const int64_t dimension = at::maybe_wrap_dim(
      call.integer(1), std::ssize(call.target().geometry.sizes));
  int64_t start = 0;
  for (const Value& input : call.list(0)) {
    const int64_t length = key == "cat" ? input.geometry.sizes[dimension] : 1;
    const auto place = [&](const at::Tensor& whole) {
      return key == "cat" ? whole.narrow(dimension, start, length)
                          : whole.select(dimension, start);
    };
    parts.push_back({part_of(call, place), {input}});
    start += length;
  }
  return parts;
}

}  // namespace formulas

std::vector<Assignment> by_formula(const c10::OperatorName& name,
                                   const Call& call) {
  constexpr std::string_view kPrefix = "aten::";
  if (!name.name.starts_with(kPrefix)) {
    return {};
  }
  std::string key = name.name.substr(kPrefix.size());
  if (key.ends_with('_')) {
    key.pop_back();
  }
  key += name.overload_name.empty() ? "" : "." + name.overload_name;

  const bool is_float = call.target().geometry.type == at::kFloat;
  formulas::Formula value;
  if (formulas::logic_and_copies().contains(key)) {
    value = formulas::logic_and_copies().at(key)(call);
  } else if (is_float && formulas::arithmetic().contains(key)) {
    value = formulas::arithmetic().at(key)(call);
  } else {
    return is_float ? formulas::in_pieces(key, call)
                    : std::vector<Assignment>();
  }

  if (!value) {
    return {};
  }
  // A copy into booleans must make each of them 0 or 1.
  const bool converts = !is_float && value->inputs.empty();
  return {{call.target(), converts ? formulas::is_true(*value) : *value}};
}

}  // namespace levin::detail::compile
