#include <cmath>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/operators.h>
#include <levin/train/log/meter.h>

namespace levin::detail {
namespace {

double combined(double a, double b, Reduction reduction) {
  if (reduction == Reduction::kMean || reduction == Reduction::kSum ||
      std::isnan(b)) {
    return a + b;
  }
  return reduction == Reduction::kMin ? std::min(a, b) : std::max(a, b);
}

at::Tensor combined(const at::Tensor& a, const at::Tensor& b,
                    Reduction reduction) {
  if (reduction == Reduction::kMean || reduction == Reduction::kSum) {
    return a + b;
  }
  return reduction == Reduction::kMin ? a.minimum(b) : a.maximum(b);
}

}  // namespace

LoggedValue LoggedValue::of(const at::Tensor& scalar, double factor) {
  if (scalar.is_cpu()) {
    return {.number = factor * value_of(scalar)};
  }
  return {.number = factor,
          .tensor = scalar.detach().reshape({}).to(at::kDouble, false,
                                                   /*copy=*/true)};
}

LoggedValue LoggedValue::checked(std::string_view name,
                                 const at::Tensor& value) {
  if (!value.defined() || value.numel() != 1) {
    throw Error(fmt::format("log(\"{}\"): the value is {}, expected a scalar",
                            name, describe(value)));
  }
  return of(value);
}

double LoggedValue::read() const {
  return tensor.defined() ? number * value_of(tensor) : number;
}

void Meter::add(const LoggedValue& logged, double value_weight,
                Reduction reduction) {
  const bool is_mean = reduction == Reduction::kMean;
  if (is_mean && value_weight == 0) {
    return;  // the mean of no items is NaN, and must not poison the sum
  }

  const double number = is_mean ? logged.number * value_weight : logged.number;
  if (!logged.tensor.defined()) {
    merge({.total = number, .weight = value_weight, .count = 1}, reduction);
    return;
  }
  const auto value = logged.tensor * number;
  on_device =
      on_device.defined() ? combined(on_device, value, reduction) : value;
  weight += value_weight;
}

void Meter::merge(const Meter& other, Reduction reduction) {
  if (other.count > 0) {
    total = count == 0 ? other.total : combined(total, other.total, reduction);
    weight += other.weight;
    count += other.count;
  }
}

Meter Meter::read_back(Reduction reduction) const {
  Meter plain{.total = total, .weight = weight, .count = count};
  if (on_device.defined()) {
    plain.merge({.total = on_device.item<double>(), .count = 1}, reduction);
  }
  return plain;
}

double Meter::result(Reduction reduction) const {
  const Meter plain = read_back(reduction);
  return reduction == Reduction::kMean ? plain.total / plain.weight
                                       : plain.total;
}

}  // namespace levin::detail
