// What l1, l2, elastic_net and orthogonality penalise.
#pragma once

#include <string>
#include <vector>

#include <levin/operators.h>
#include <levin/plugin.h>

namespace regularizers {

using Tensors = std::vector<at::Tensor>;

class Target {
 public:
  Target(const levin::Options& options, const levin::Context& context) {
    // The first kind is the default. Setting the option "field" or "parameters"
    // makes that kind the default target.
    std::vector<std::string> kinds = {"logprobs", "probs", "field",
                                      "parameters"};
    for (size_t i = 2; i < kinds.size(); ++i) {
      if (options.contains(kinds[i])) {
        std::swap(kinds[0], kinds[i]);
      }
    }
    kind_ = options.choice("target", kinds);

    for (const char* key : {"field", "parameters"}) {
      if (options.contains(key) && kind_ != key) {
        options[key].fail("has no effect with the target \"" + kind_ + "\"");
      }
    }
    if (kind_ == "field") {
      field_ = options.get<std::string>("field");
    } else if (kind_ == "parameters") {
      const auto all = context.parameters();
      parameters_ = (options.contains("parameters")
                         ? levin::select_by_name(all, options["parameters"])
                         : all)
                        .values();
      if (parameters_.empty()) {
        options["target"].fail("is \"parameters\", but there are none");
      }
    }
  }

  bool is_parameters() const { return !parameters_.empty(); }

  Tensors of(const levin::Batch& data, const at::Tensor& output) const {
    if (is_parameters()) {
      return parameters_;
    }
    if (kind_ == "field") {
      return {data[field_]};
    }
    return {kind_ == "probs" ? output.exp() : output};
  }

  /// Returns an option table with the target's options, followed by `own`.
  static levin::OptionTable with(const levin::OptionTable& own) {
    levin::OptionTable table = {
        {"target", "string", R"("logprobs")",
         "logprobs (the output as it is), probs (its exp), field or "
         "parameters."},
        {"field", "string", "", "The batch field, for the target field."},
        {"parameters", "string or list", "",
         "Name patterns such as *.weight. Unset, all of them."}};
    table.insert(table.end(), own.begin(), own.end());
    return table;
  }

 private:
  std::string kind_;
  std::string field_;
  Tensors parameters_;
};

/// The sum of function(t) over all elements of all tensors.
template <typename Function>
at::Tensor sum_over(const Tensors& tensors, const Function& function) {
  at::Tensor total;
  for (const auto& tensor : tensors) {
    const auto sum = function(tensor).sum();
    total = total.defined() ? total + sum : sum;
  }
  return total;
}

inline double element_count(const Tensors& tensors) {
  double count = 0;
  for (const auto& tensor : tensors) {
    count += static_cast<double>(tensor.numel());
  }
  return count;
}

/// The options "lambda" and "reduction", which turn a sum into the penalty.
class Scale {
 public:
  explicit Scale(const levin::Options& options)
      : lambda_(options.get("lambda", 1.0, levin::Range::at_least(0))),
        is_mean_(options.choice("reduction", {"sum", "mean"}) == "mean") {}

  at::Tensor operator()(const at::Tensor& sum, const Tensors& tensors) const {
    return sum * (is_mean_ ? lambda_ / element_count(tensors) : lambda_);
  }

  static constexpr levin::OptionInfo kLambda = {"lambda", "number", "1",
                                                "A factor on the value."};
  static constexpr levin::OptionInfo kReduction = {
      "reduction", "string", R"("sum")", "sum or mean, over all elements."};

 private:
  double lambda_;
  bool is_mean_;
};

}  // namespace regularizers
