#include <levin/plugin.h>  // light: tensors, not all of torch.h

namespace {
class Confidence final : public levin::Regularizer {
 public:
  static constexpr std::string_view name() { return "confidence"; }
  explicit Confidence(const levin::Options& options) : limit_(options.get("limit", 0.9)) {}

  levin::Term compute(const levin::Batch& /*data*/, const at::Tensor& logprobs, const levin::Context& /*context*/) override {
    auto top = logprobs.amax(-1).exp();
    return {.value = top.sub(limit_).relu().mean(), .metrics = {{"top", top.mean()}}};
  }

 private:
  double limit_;
};
}  // namespace

LEVIN_PLUGIN(Confidence)
