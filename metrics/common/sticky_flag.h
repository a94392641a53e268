#pragma once

#include <levin/plugin.h>

namespace metrics {

/// A flag that a step can raise on its device, without waiting for it.
class StickyFlag {
 public:
  /// Makes the flag's tensor, the first time. All later calls change it in
  /// place, so that a replay of them raises this very flag.
  void place_beside(const at::Tensor& tensor) {
    if (!flag_.defined()) {
      flag_ = tensor.new_zeros({}, at::kBool);
    } else if (flag_.device() != tensor.device()) {
      flag_ = flag_.to(tensor.device());
    }
  }

  void raise() const { flag_.fill_(true); }
  void raise_if_any(const at::Tensor& conditions) const {
    flag_.logical_or_(conditions.any());
  }

  void lower() const {
    if (flag_.defined()) {
      flag_.zero_();
    }
  }

  /// This waits for the device.
  bool is_raised() const { return flag_.defined() && flag_.item<bool>(); }

 private:
  at::Tensor flag_;
};

}  // namespace metrics
