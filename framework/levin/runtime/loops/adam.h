// Adam's update of float32 weights, in one pass.
#pragma once

#include <cstddef>

namespace levin::detail {

/// What is the same for all elements of a parameter on one step.
struct AdamFactors {
  float gradient_sign;
  float weight_in_gradient;  // weight decay
  float weight_kept;         // decoupled weight decay
  float one_minus_beta1;
  float beta2;
  float one_minus_beta2;
  float root_of_correction;  // of the squares' bias
  float eps;
  float step_size;
};

struct AdamArrays {
  float* weights;
  const float* gradients;
  float* averages;
  float* squares;
};

/// Updates the elements from `begin` to before `end`, by PyTorch's formula.
void adam_update(const AdamFactors& factors, const AdamArrays& arrays,
                 size_t begin, size_t end);

}  // namespace levin::detail
