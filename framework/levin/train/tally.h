#pragma once

#include <cstdint>

#include <levin/core/group.h>
#include <levin/core/tensor.h>

namespace levin::detail {

/// A logged value: number, or number * tensor if the tensor is defined. Only
/// tensors on another device stay tensors, since reading them means waiting.
struct Reading {
  double number = 0;
  at::Tensor tensor{};

  static Reading of(const at::Tensor& scalar, double factor = 1);
};

/// A running reduction in float64.
struct Tally {
  double total = 0;
  double weight = 0;
  int64_t count = 0;
  at::Tensor on_device{};

  bool empty() const { return count == 0 && !on_device.defined(); }

  void add(const Reading& reading, double reading_weight, Reduction reduction);
  void merge(const Tally& other, Reduction reduction);

  /// The same tally, with its device part read back.
  Tally settled(Reduction reduction) const;
  double result(Reduction reduction) const;
};

}  // namespace levin::detail
