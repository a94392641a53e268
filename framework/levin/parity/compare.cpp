#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/tensors.h>
#include <levin/parity/compare.h>

namespace levin {
namespace {

/// Returns torch.testing's default rtol and atol for a type.
std::pair<double, double> default_tolerances(at::ScalarType type) {
  switch (c10::toRealValueType(type)) {
    case at::kDouble:
      return {1e-7, 1e-7};
    case at::kFloat:
      return {1.3e-6, 1e-5};
    case at::kHalf:
      return {1e-3, 1e-5};
    case at::kBFloat16:
      return {1.6e-2, 1e-5};
    default:
      return {0, 0};
  }
}

/// A dense copy on the CPU, in a type that holds every value exactly.
at::Tensor comparable(const at::Tensor& tensor) {
  const auto type = tensor.is_complex()          ? at::kComplexDouble
                    : tensor.is_floating_point() ? at::kDouble
                                                 : at::kLong;
  const auto values = tensor.detach();
  return (values.layout() == at::kStrided ? values : values.to_dense())
      .to(at::kCPU, type);
}

/// The first place where a boolean tensor is true.
class FirstFault {
 public:
  explicit FirstFault(const at::Tensor& is_faulty)
      : shape_(is_faulty.sizes().vec()),
        places_(is_faulty.flatten().nonzero()) {}

  int64_t count() const { return places_.size(0); }

  /// Returns text such as ` at [1, 2]`, or an empty string for a scalar.
  std::string place() const {
    std::vector<int64_t> index(shape_.size());
    auto rest = places_[0].item<int64_t>();
    for (size_t i = shape_.size(); i-- > 0; rest /= shape_[i]) {
      index[i] = rest % shape_[i];
    }
    return index.empty() ? "" : fmt::format(" at [{}]", fmt::join(index, ", "));
  }

  std::string value_in(const at::Tensor& tensor) const {
    const at::Scalar value =
        tensor.flatten()[places_[0].item<int64_t>()].item();
    if (value.isComplex()) {
      const auto number = value.toComplexDouble();
      return fmt::format("{:.9g}{:+.9g}i", number.real(), number.imag());
    }
    if (!value.isFloatingPoint()) {
      return std::to_string(value.toLong());
    }
    // The sign of a NaN differs between processors.
    return std::isnan(value.toDouble())
               ? "nan"
               : fmt::format("{:.12g}", value.toDouble());
  }

 private:
  std::vector<int64_t> shape_;
  at::Tensor places_;
};

}  // namespace

ParityError::~ParityError() = default;

void assert_close(const at::Tensor& candidate, const at::Tensor& reference,
                  const Tolerance& tolerance, std::string_view label) {
  detail::check_tolerance(tolerance);
  if (!reference.defined() && !candidate.defined()) {
    return;
  }
  if (!reference.defined() || !candidate.defined() ||
      reference.sizes() != candidate.sizes() ||
      (reference.scalar_type() != candidate.scalar_type() &&
       !(reference.is_floating_point() && candidate.is_floating_point()))) {
    throw ParityError(fmt::format("{} differs: reference {}, candidate {}",
                                  label, detail::describe(reference),
                                  detail::describe(candidate)));
  }

  const auto [rtol, atol] =
      tolerance.rtol ? std::pair(*tolerance.rtol, *tolerance.atol)
                     : std::max(default_tolerances(reference.scalar_type()),
                                default_tolerances(candidate.scalar_type()));
  const auto wanted = comparable(reference);
  const auto found = comparable(candidate);
  const FirstFault fault(
      found.isclose(wanted, rtol, atol, tolerance.equal_nan).logical_not());
  if (fault.count() > 0) {
    throw ParityError(fmt::format(
        "{} differs{}: reference {}, candidate {} ({} of {} values are beyond "
        "rtol {:g} and atol {:g})",
        label, fault.place(), fault.value_in(wanted), fault.value_in(found),
        fault.count(), wanted.numel(), rtol, atol));
  }
}

void detail::check_tolerance(const Tolerance& tolerance) {
  if (tolerance.rtol.has_value() != tolerance.atol.has_value()) {
    throw Error(
        fmt::format("only {} is set, expected both rtol and atol or "
                    "neither",
                    tolerance.rtol ? "rtol" : "atol"));
  }
  for (const double value :
       {tolerance.rtol.value_or(0), tolerance.atol.value_or(0)}) {
    if (std::isnan(value) || value < 0) {
      throw Error(fmt::format("a tolerance is {}, expected at least 0", value));
    }
  }
}

void detail::assert_finite(const at::Tensor& tensor, std::string_view label) {
  if (!tensor.defined()) {
    return;
  }
  const auto values = comparable(tensor);
  if (const FirstFault fault(values.isfinite().logical_not());
      fault.count() > 0) {
    throw ParityError(fmt::format("{} is {}{}, expected a finite value", label,
                                  fault.value_in(values), fault.place()));
  }
}

}  // namespace levin
