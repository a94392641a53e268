#include <cmath>

#include <ATen/ops/stack.h>
#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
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

void Meter::add(const LoggedValue& logged, const LoggedValue& value_weight,
                Reduction reduction) {
  const bool is_mean = reduction == Reduction::kMean;
  if (is_mean && value_weight.number == 0) {
    return;  // the mean of no items is NaN, and must not poison the sum
  }

  if (logged.tensor.defined() || value_weight.tensor.defined() ||
      !unread.empty()) {
    unread.push_back({.value = logged, .weight = value_weight});
    return;
  }
  const double number =
      is_mean ? logged.number * value_weight.number : logged.number;
  merge({.total = number, .weight = value_weight.number, .count = 1},
        reduction);
}

void Meter::merge(const Meter& other, Reduction reduction) {
  if (other.count > 0) {
    total = count == 0 ? other.total : combined(total, other.total, reduction);
    weight += other.weight;
    count += other.count;
  }
}

double Meter::result(Reduction reduction) const {
  Meter plain = *this;
  read_back({{{&plain, reduction}}});
  return reduction == Reduction::kMean ? plain.total / plain.weight
                                       : plain.total;
}

void read_back(std::span<const std::pair<Meter*, Reduction>> meters) {
  std::vector<at::Tensor> scalars;
  for (const auto& [meter, reduction] : meters) {
    for (const auto& [value, weight] : meter->unread) {
      for (const at::Tensor& scalar : {value.tensor, weight.tensor}) {
        if (scalar.defined()) {
          scalars.push_back(
              scalars.empty() ? scalar : scalar.to(scalars.front().device()));
        }
      }
    }
  }
  if (scalars.empty()) {
    return;
  }

  const at::Tensor numbers = at::stack(scalars).cpu();
  const double* next = numbers.const_data_ptr<double>();
  const auto read = [&](const LoggedValue& value) {
    return LoggedValue{.number = value.number *
                                 (value.tensor.defined() ? *next++ : 1)};
  };
  for (const auto& [meter, reduction] : meters) {
    for (const auto& [value, weight] : std::exchange(meter->unread, {})) {
      const LoggedValue number = read(value);
      meter->add(number, read(weight), reduction);
    }
  }
}

}  // namespace levin::detail
