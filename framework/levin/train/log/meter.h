#pragma once

#include <cstdint>

#include <levin/core/group.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// A logged value. It is `number`, or number * tensor if the tensor is defined.
/// Only a tensor on a GPU stays a tensor, because reading it would mean waiting
/// for the device.
struct LoggedValue {
  double number = 0;
  at::Tensor tensor{};

  static LoggedValue of(const at::Tensor& scalar, double factor = 1);

  /// The same for a tensor that log() was given, which may not be a scalar.
  static LoggedValue checked(std::string_view name, const at::Tensor& value);

  /// It waits for the device, if the value is on one.
  double read() const;
};

/// A running reduction in float64.
struct Meter {
  double total = 0;
  double weight = 0;
  int64_t count = 0;
  at::Tensor on_device{};

  bool empty() const { return count == 0 && !on_device.defined(); }

  void add(const LoggedValue& logged, double value_weight, Reduction reduction);
  void merge(const Meter& other, Reduction reduction);

  /// A copy of the meter in which the sum on the device has been read back.
  Meter read_back(Reduction reduction) const;
  double result(Reduction reduction) const;
};

}  // namespace levin::detail
