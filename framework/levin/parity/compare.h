#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/error.h>
#include <levin/core/tensor.h>

namespace levin {

/// Two things that should agree do not, or one is not finite. Wrong usage is a
/// plain Error.
class LEVIN_API ParityError : public Error {
 public:
  using Error::Error;
  ~ParityError() override;
};

/// Two values are close if |candidate - reference| <= atol + rtol *
/// |reference|.
struct Tolerance {
  /// Give both or neither. Unset, they are torch.testing's for the coarser of
  /// the two types.
  std::optional<double> rtol{};
  std::optional<double> atol{};

  /// Whether a NaN is close to a NaN.
  bool equal_nan = false;
};

/// Throws a ParityError that starts with `label`, and has the first index at
/// which the tensors are not close and both values there. Their shapes must be
/// equal, and their types too unless both are floating point. The order is
/// torch.testing's: what was found, then what was expected.
LEVIN_API void assert_close(const at::Tensor& candidate,
                            const at::Tensor& reference,
                            const Tolerance& tolerance = {},
                            std::string_view label = "the tensor");

namespace detail {

void check_tolerance(const Tolerance& tolerance);

/// Throws a ParityError about the first value that is NaN or infinite.
void assert_finite(const at::Tensor& tensor, std::string_view label);

}  // namespace detail
}  // namespace levin
