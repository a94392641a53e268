#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <levin/core/api.h>
#include <levin/core/error.h>
#include <levin/core/tensor.h>

namespace levin {

/// Thrown when two results differ or one is not finite. Incorrect use of the
/// parity functions throws a plain Error instead.
class LEVIN_API ParityError : public Error {
 public:
  using Error::Error;
  ~ParityError() override;
};

/// Two values are close if |candidate - reference| <= atol + rtol *
/// |reference|.
struct Tolerance {
  /// Set both or neither. They default to torch.testing's tolerances for the
  /// less precise of the two tensors' types.
  std::optional<double> rtol{};
  std::optional<double> atol{};

  /// Whether a NaN is close to a NaN.
  bool equal_nan = false;
};

/// Throws a ParityError unless the tensors are close. The message starts with
/// `label`, and gives the first index that differs and both values there. The
/// shapes must be equal, and so must the types unless both are floating point.
/// As in torch.testing, the actual value comes first and the expected one
/// second.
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
