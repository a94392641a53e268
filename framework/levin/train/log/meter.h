#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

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

/// A running reduction in float64. Values on a device wait until they are read,
/// and are then added in their order. So when that is does not change a bit.
struct Meter {
  struct Unread {
    LoggedValue value;
    LoggedValue weight;
  };

  double total = 0;
  double weight = 0;
  int64_t count = 0;
  std::vector<Unread> unread{};

  bool empty() const { return count == 0 && unread.empty(); }

  void add(const LoggedValue& logged, const LoggedValue& value_weight,
           Reduction reduction);

  /// Neither meter may have unread values.
  void merge(const Meter& other, Reduction reduction);

  /// It waits for the device, if there are unread values.
  double result(Reduction reduction) const;
};

/// Reads the unread values of all these meters with one wait for the device.
void read_back(std::span<const std::pair<Meter*, Reduction>> meters);

}  // namespace levin::detail
