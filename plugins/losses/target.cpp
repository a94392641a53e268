#include "target.h"

namespace losses {
namespace {

/// Whether `longer` is `shorter` with a further dimension of 1, second or last.
bool adds_a_one(const at::Tensor& longer, const at::Tensor& shorter) {
  const auto is_added = [&](int64_t dimension) {
    std::vector<int64_t> sizes = shorter.sizes().vec();
    sizes.insert(sizes.begin() + dimension, 1);
    return longer.sizes() == at::IntArrayRef(sizes);
  };
  return shorter.dim() > 0 && (is_added(1) || is_added(shorter.dim()));
}

}  // namespace

bool Target::matches(const levin::Batch& data, const at::Tensor& output) const {
  if (!output.defined()) {
    throw levin::Error("the step has no output; set Step::output");
  }
  const at::Tensor& own = in(data);
  return own.sizes() == output.sizes() || adds_a_one(output, own) ||
         adds_a_one(own, output);
}

at::Tensor Target::values_for(const levin::Batch& data,
                              const at::Tensor& output) const {
  if (!matches(data, output)) {
    throw levin::Error(c10::str("the target \"", field_, "\" has the shape ",
                                in(data).sizes(), ", expected the output's, ",
                                output.sizes()));
  }
  return in(data).reshape(output.sizes()).to(output.scalar_type());
}

ClassWeights::ClassWeights(const levin::Options& options, std::string_view key,
                           const levin::Context& context)
    : key_(key) {
  if (options.find<std::vector<double>>(key, levin::Range::at_least(0))) {
    weights_ =
        options.get<at::Tensor>(key).to(context.tensor_options().device());
  }
}

at::Tensor ClassWeights::like(const at::Tensor& scores) const {
  if (empty()) {
    return {};
  }
  if (const int64_t classes = scores.dim() < 2 ? 1 : scores.size(-1);
      weights_.numel() != classes) {
    throw levin::Error(
        c10::str("\"", key_, "\" has ", weights_.numel(),
                 " numbers, expected one for each of the output's ", classes,
                 " classes"));
  }
  return weights_.to(scores.options());
}

at::Tensor nan_unless(const at::Tensor& is_valid, const at::Tensor& sum) {
  return sum.masked_fill(is_valid.all().logical_not(), NAN);
}

}  // namespace losses
