#include <utility>

#include <levin/runtime/loops/elementwise.h>
#include <levin/runtime/loops/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levin/runtime/loops/elementwise.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <levin/runtime/loops/floats.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<double> kDoubles;

struct Job {
  std::array<Elements, 3> inputs;
  float* result;
  size_t count;
};

template <typename Formula, size_t... kInput>
HWY_INLINE void map(const Job job, Formula formula,
                    std::index_sequence<kInput...> /*inputs*/) {
  const std::array<V, sizeof...(kInput)> firsts{
      hn::Set(kFloats, *job.inputs[kInput].data)...};

  size_t i = 0;
  for (; i + kLanes <= job.count; i += kLanes) {
    hn::StoreU(
        formula((job.inputs[kInput].is_uniform
                     ? firsts[kInput]
                     : hn::LoadU(kFloats, job.inputs[kInput].data + i))...),
        kFloats, job.result + i);
  }
  if (const size_t rest = job.count - i; rest > 0) {
    hn::StoreN(formula((job.inputs[kInput].is_uniform
                            ? firsts[kInput]
                            : hn::LoadN(kFloats, job.inputs[kInput].data + i,
                                        rest))...),
               kFloats, job.result + i, rest);
  }
}

template <size_t kInputs, typename Formula>
HWY_INLINE void map(const Job& job, Formula formula) {
  map(job, formula, std::make_index_sequence<kInputs>());
}

HWY_INLINE V truth(hn::Mask<decltype(kFloats)> holds) {
  return hn::IfThenElseZero(holds, hn::Set(kFloats, 1));
}

/// Highway's functions expect a limited range, and do not pass NaN on.
HWY_INLINE V exp(V x) {
  const V overflows = hn::Set(kFloats, 100);
  const V result = hn::Exp(kFloats, hn::Min(x, overflows));
  return hn::IfThenElse(hn::IsNaN(x), x, result);
}

/// In float32, Highway's logarithm is up to four units off in the last place.
HWY_INLINE V log(V x) {
  const hn::Half<decltype(kFloats)> half;
  V result = hn::Combine(
      kFloats,
      hn::DemoteTo(half, hn::Log(kDoubles, hn::PromoteUpperTo(kDoubles, x))),
      hn::DemoteTo(half, hn::Log(kDoubles, hn::PromoteLowerTo(kDoubles, x))));

  const V zero = hn::Zero(kFloats);
  result = hn::IfThenElse(hn::IsFinite(x), result, x);
  result = hn::IfThenElse(hn::Eq(x, zero), hn::Neg(hn::Inf(kFloats)), result);
  return hn::IfThenElse(hn::Lt(x, zero), hn::NaN(kFloats), result);
}

HWY_INLINE V sigmoid(V x) {
  const V one = hn::Set(kFloats, 1);
  return hn::Div(one, hn::Add(one, exp(hn::Neg(x))));
}

/// The formula with exp cancels digits near zero, and so does Highway's tanh. A
/// minimax polynomial takes over there.
HWY_INLINE V tanh(V x) {
  constexpr float kEndOfPolynomial = 0.625;
  constexpr std::array kCoefficients{-0.00570498438F, 0.020639085F,
                                     -0.0537397145F, 0.133314422F,
                                     -0.333332819F};

  const V size = hn::Abs(x);
  const V square = hn::Mul(x, x);
  V sum = hn::Zero(kFloats);
  for (const float coefficient : kCoefficients) {
    sum = hn::MulAdd(sum, square, hn::Set(kFloats, coefficient));
  }
  const V near = hn::MulAdd(hn::Mul(sum, square), size, size);

  const V one = hn::Set(kFloats, 1);
  const V power = exp(hn::Add(size, size));
  const V far = hn::Sub(one, hn::Div(hn::Add(one, one), hn::Add(power, one)));

  const auto is_near = hn::Lt(size, hn::Set(kFloats, kEndOfPolynomial));
  return hn::CopySignToAbs(hn::IfThenElse(is_near, near, far), x);
}

HWY_NOINLINE void apply_transcendental(Primitive function, const Job& job) {
  switch (function) {
    case Primitive::kExp:
      return map<1>(job, [](V a) HWY_ATTR { return exp(a); });
    case Primitive::kLog:
      return map<1>(job, [](V a) HWY_ATTR { return log(a); });
    case Primitive::kSigmoid:
      return map<1>(job, [](V a) HWY_ATTR { return sigmoid(a); });
    default:
      return map<1>(job, [](V a) HWY_ATTR { return tanh(a); });
  }
}

}  // namespace

void apply_here(Primitive function, const std::array<Elements, 3>& inputs,
                float* result, size_t count) {
  const Job job{.inputs = inputs, .result = result, .count = count};
  switch (function) {
    case Primitive::kCopy:
      return map<1>(job, [](V a) HWY_ATTR { return a; });
    case Primitive::kNegate:
      return map<1>(job, [](V a) HWY_ATTR { return hn::Neg(a); });
    case Primitive::kAbs:
      return map<1>(job, [](V a) HWY_ATTR { return hn::Abs(a); });
    case Primitive::kAdd:
      return map<2>(job, [](V a, V b) HWY_ATTR { return hn::Add(a, b); });
    case Primitive::kSubtract:
      return map<2>(job, [](V a, V b) HWY_ATTR { return hn::Sub(a, b); });
    case Primitive::kMultiply:
      return map<2>(job, [](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
    case Primitive::kDivide:
      return map<2>(job, [](V a, V b) HWY_ATTR { return hn::Div(a, b); });
    case Primitive::kSqrt:
      return map<1>(job, [](V a) HWY_ATTR { return hn::Sqrt(a); });
    case Primitive::kLess:
      return map<2>(job, [](V a, V b) HWY_ATTR { return truth(hn::Lt(a, b)); });
    case Primitive::kLessOrEqual:
      return map<2>(job, [](V a, V b) HWY_ATTR { return truth(hn::Le(a, b)); });
    case Primitive::kEqual:
      return map<2>(job, [](V a, V b) HWY_ATTR { return truth(hn::Eq(a, b)); });
    case Primitive::kNotEqual:
      return map<2>(
          job, [](V a, V b) HWY_ATTR { return truth(hn::Not(hn::Eq(a, b))); });
    case Primitive::kWhere:
      return map<3>(job, [](V a, V b, V c) HWY_ATTR {
        return hn::IfThenElse(hn::Eq(a, hn::Zero(kFloats)), c, b);
      });
    case Primitive::kAtLeast:
      return map<2>(job, [](V a, V b) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(a, b), b, a);
      });
    case Primitive::kAtMost:
      return map<2>(job, [](V a, V b) HWY_ATTR {
        return hn::IfThenElse(hn::Lt(b, a), b, a);
      });
    case Primitive::kUnlessAtMost:
      return map<3>(job, [](V a, V b, V c) HWY_ATTR {
        return hn::IfThenZeroElse(hn::Le(b, c), a);
      });
    case Primitive::kTanhBackward:
      return map<2>(job, [](V a, V b) HWY_ATTR {
        return hn::Mul(a, hn::NegMulAdd(b, b, hn::Set(kFloats, 1)));
      });
    default:
      return apply_transcendental(function, job);
  }
}

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace levin::detail {

HWY_EXPORT(apply_here);

void apply(Primitive function, const std::array<Elements, 3>& inputs,
           float* result, size_t count) {
  if (count > 0) {
    HWY_DYNAMIC_DISPATCH(apply_here)(function, inputs, result, count);
  }
}

}  // namespace levin::detail
#endif
