#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "adversarial.h"

namespace adversarial {

using Tensors = std::vector<at::Tensor>;

/// Which loss is wanted: the adversary's on real or on fake samples, or the
/// generator's.
enum class Role : uint8_t { kAdversaryOnReal, kAdversaryOnFake, kGenerator };

/// Turns what an adversary puts out into losses.
class Criteria {
 public:
  explicit Criteria(const levin::Options& options);

  void replace_with(levin::AdversarialLoss::Criterion criterion);

  /// The loss over all sub-discriminators.
  at::Tensor loss(const Tensors& logits, Role role) const;

  /// The distance between the features of fake and of real samples.
  at::Tensor feature_loss(const std::vector<Tensors>& fake,
                          const std::vector<Tensors>& real) const;

  /// Combines one value from each sub-discriminator into their mean, or into
  /// their sum if the option normalize is false.
  at::Tensor combined(const Tensors& values) const;

 private:
  at::Tensor loss_of(const at::Tensor& logits, Role role) const;

  std::string kind_;
  bool high_means_real_;
  bool normalizes_;
  bool squares_features_;
  bool normalizes_features_;
  levin::AdversarialLoss::Criterion custom_;
};

}  // namespace adversarial
