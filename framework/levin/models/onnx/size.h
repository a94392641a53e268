// The forward pass is recorded at several batch sizes. What differs between the
// recordings shows how each number depends on the batch.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace levin::detail::onnx {

/// Three of them fix a polynomial of degree two, and the fourth checks it.
constexpr std::array<int64_t, 4> kBatchSizes = {2, 3, 5, 7};
constexpr size_t kRecordings = kBatchSizes.size();

/// Says why something has no translation. It follows the operation's name.
struct Untranslatable {
  std::string reason;
};

/// A whole number, as it was in each recording.
class Size {
 public:
  Size(int64_t fixed = 0) { values_.fill(fixed); }

  /// `in_recording` takes the recording's position.
  template <typename Read>
  static Size of(const Read& in_recording) {
    Size size;
    for (size_t i = 0; i < kRecordings; ++i) {
      size.values_[i] = in_recording(i);
    }
    return size;
  }

  int64_t operator[](size_t recording) const { return values_[recording]; }
  bool operator==(const Size&) const = default;

  bool is_fixed() const { return *this == values_.front(); }

  int64_t fixed() const {
    if (!is_fixed()) {
      throw Untranslatable{"with a setting that depends on the batch size"};
    }
    return values_.front();
  }

  bool is_at_most(const Size& other) const {
    return std::ranges::equal(values_, other.values_, std::less_equal());
  }

  /// c such that the size is c[0] + c[1] * batch + c[2] * batch^2, if it is.
  std::optional<std::array<int64_t, 3>> polynomial() const;

  friend Size operator+(const Size& a, const Size& b) {
    return of([&](size_t i) { return a[i] + b[i]; });
  }
  friend Size operator-(const Size& a, const Size& b) {
    return of([&](size_t i) { return a[i] - b[i]; });
  }
  friend Size operator*(const Size& a, const Size& b) {
    return of([&](size_t i) { return a[i] * b[i]; });
  }
  friend Size operator/(const Size& a, const Size& b) {
    return of([&](size_t i) { return a[i] / b[i]; });
  }
  friend Size operator%(const Size& a, const Size& b) {
    return of([&](size_t i) { return a[i] % b[i]; });
  }

 private:
  std::array<int64_t, kRecordings> values_{};
};

using Sizes = std::vector<Size>;

Size product_of(const Sizes& sizes);

}  // namespace levin::detail::onnx
