#include <levin/runtime/loops/adam.h>
#include <levin/runtime/loops/targets.h>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "levin/runtime/loops/adam.cpp"
#include <hwy/foreach_target.h>
// It must come after foreach_target.h.
#include <hwy/highway.h>

#include <levin/runtime/loops/floats.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {
namespace {

template <bool kIsWhole>
HWY_INLINE void update_vector(const AdamFactors& factors,
                              const AdamArrays& arrays, size_t first,
                              size_t count) {
  const auto all = [](float number)
                       HWY_ATTR { return hn::Set(kFloats, number); };
  const auto load = [&](const float* array) HWY_ATTR {
    return kIsWhole ? hn::LoadU(kFloats, array + first)
                    : hn::LoadN(kFloats, array + first, count);
  };
  const auto store = [&](V values, float* array) HWY_ATTR {
    kIsWhole ? hn::StoreU(values, kFloats, array + first)
             : hn::StoreN(values, kFloats, array + first, count);
  };

  const V weight = load(arrays.weights);
  V gradient = hn::Mul(load(arrays.gradients), all(factors.gradient_sign));
  if (factors.weight_in_gradient != 0) {
    gradient = hn::MulAdd(weight, all(factors.weight_in_gradient), gradient);
  }

  // As in lerp(), the step is taken from the nearer end.
  const V old_average = load(arrays.averages);
  const V gap = hn::Sub(gradient, old_average);
  const V average =
      factors.one_minus_beta1 < 0.5F
          ? hn::MulAdd(all(factors.one_minus_beta1), gap, old_average)
          : hn::MulAdd(all(factors.one_minus_beta1 - 1), gap, gradient);
  const V square =
      hn::MulAdd(hn::Mul(all(factors.one_minus_beta2), gradient), gradient,
                 hn::Mul(load(arrays.squares), all(factors.beta2)));

  const V denominator = hn::MulAdd(
      hn::Sqrt(square), all(1 / factors.root_of_correction), all(factors.eps));
  const V change =
      hn::Div(hn::Mul(all(factors.step_size), average), denominator);
  store(average, arrays.averages);
  store(square, arrays.squares);
  store(hn::MulSub(weight, all(factors.weight_kept), change), arrays.weights);
}

}  // namespace

// The copies show the compiler that no store changes them.
void adam_update_here(const AdamFactors factors, const AdamArrays arrays,
                      size_t begin, size_t end) {
  for (; begin + kLanes <= end; begin += kLanes) {
    update_vector<true>(factors, arrays, begin, kLanes);
  }
  if (begin < end) {
    update_vector<false>(factors, arrays, begin, end - begin);
  }
}

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace levin::detail {

HWY_EXPORT(adam_update_here);

void adam_update(const AdamFactors& factors, const AdamArrays& arrays,
                 size_t begin, size_t end) {
  HWY_DYNAMIC_DISPATCH(adam_update_here)(factors, arrays, begin, end);
}

}  // namespace levin::detail
#endif
