// A vector of floats, as wide as the processor's registers. Highway includes
// this once for each kind of processor, so its guard toggles.
#if defined(LEVIN_LOOPS_FLOATS_H) == defined(HWY_TARGET_TOGGLE)
#ifdef LEVIN_LOOPS_FLOATS_H
#undef LEVIN_LOOPS_FLOATS_H
#else
#define LEVIN_LOOPS_FLOATS_H
#endif

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace levin::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using V = hn::Vec<decltype(kFloats)>;

}  // namespace levin::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
