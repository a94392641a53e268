#include "criteria.h"

#include <ATen/ops/full_like.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/stack.h>

#include <levin/operators.h>

namespace adversarial {
namespace {

at::Tensor widened(const at::Tensor& tensor) {
  return tensor.to(c10::promoteTypes(tensor.scalar_type(), at::kFloat));
}

at::Tensor sum_or_mean(const Tensors& values, bool takes_mean) {
  if (values.size() == 1) {
    return values.front();
  }
  return takes_mean ? at::stack(values).mean() : at::stack(values).sum();
}

}  // namespace

Criteria::Criteria(const levin::Options& options)
    : kind_(options.choice("loss",
                           {"bce", "mse", "hinge", "hinge2", "wasserstein"})),
      high_means_real_(options.choice("high_means", {"fake", "real"}) ==
                       "real"),
      normalizes_(options.get("normalize", true)),
      squares_features_(options.choice("feature_loss", {"l1", "mse"}) == "mse"),
      normalizes_features_(options.get("normalize_features", true)) {}

void Criteria::replace_with(levin::AdversarialLoss::Criterion criterion) {
  custom_ = std::move(criterion);
}

at::Tensor Criteria::loss(const Tensors& logits, Role role) const {
  Tensors losses;
  for (const auto& own : logits) {
    losses.push_back(loss_of(widened(own), role));
  }
  return combined(losses);
}

at::Tensor Criteria::loss_of(const at::Tensor& logits, Role role) const {
  if (logits.numel() == 0) {
    return logits.sum();  // zero, where a mean would be NaN
  }

  // The generator wants its samples to be taken for real.
  const bool wants_high = (role != Role::kAdversaryOnFake) == high_means_real_;
  if (custom_) {
    const auto loss =
        custom_(logits, at::full_like(logits, wants_high ? 1 : 0));
    if (!loss.defined() || loss.numel() != 1) {
      throw levin::Error("the criterion must return a scalar; take its mean()");
    }
    return loss.reshape({});
  }
  if (kind_ == "mse") {
    return (wants_high ? logits - 1 : logits).square().mean();
  }

  const auto margin = wants_high ? logits : -logits;
  if (kind_ == "bce") {
    return -at::log_sigmoid(margin).mean();
  }
  if (kind_ == "wasserstein" ||
      (kind_ == "hinge" && role == Role::kGenerator)) {
    return -margin.mean();
  }
  return (1 - margin).relu().mean();
}

at::Tensor Criteria::feature_loss(const std::vector<Tensors>& fake,
                                  const std::vector<Tensors>& real) const {
  if (fake.empty() || fake.size() != real.size()) {
    throw levin::Error(
        "feature matching needs the adversary to return a levin::NetworkOutput "
        "with features");
  }

  Tensors losses;
  for (size_t k = 0; k < fake.size(); ++k) {
    if (fake[k].empty() || fake[k].size() != real[k].size()) {
      throw levin::Error(
          c10::str("sub-discriminator ", k, " gave ", fake[k].size(),
                   " features for the fake samples and ", real[k].size(),
                   " for the real ones, expected as many and at least one"));
    }
    Tensors layers;
    for (size_t layer = 0; layer < fake[k].size(); ++layer) {
      if (fake[k][layer].sizes() != real[k][layer].sizes()) {
        throw levin::Error(
            c10::str("feature ", layer, " has the shape ",
                     fake[k][layer].sizes(), " for the fake samples, but ",
                     real[k][layer].sizes(), " for the real ones"));
      }
      const auto gap = widened(fake[k][layer]) - widened(real[k][layer]);
      layers.push_back((squares_features_ ? gap.square() : gap.abs()).mean());
    }
    losses.push_back(sum_or_mean(layers, normalizes_features_));
  }
  return combined(losses);
}

at::Tensor Criteria::combined(const Tensors& values) const {
  if (values.empty()) {
    throw levin::Error("the adversary returned no logits");
  }
  return sum_or_mean(values, normalizes_);
}

}  // namespace adversarial
