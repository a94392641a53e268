#include <iostream>

#include <fmt/format.h>

#include <levin/callbacks/builtin.h>
#include <levin/core/tensors.h>
#include <levin/support/modules.h>
#include <levin/support/table.h>

namespace levin::detail {
namespace {

struct ParameterCount {
  int64_t all = 0;
  int64_t trainable = 0;
  double megabytes = 0;

  explicit ParameterCount(const torch::nn::Module& module) {
    for (const auto& parameter : without_repeats(parameters_of(module))) {
      all += parameter->numel();
      trainable += parameter->requires_grad() ? parameter->numel() : 0;
      megabytes +=
          static_cast<double>(parameter->numel() * parameter->element_size()) /
          1e6;
    }
  }
};

/// "torch::nn::LinearImpl" is known to its users as "Linear".
std::string short_type_name(std::string_view type) {
  type = type.substr(0, type.find('<'));
  type.remove_prefix(type.rfind(':') + 1);
  type.remove_suffix(type.ends_with("Impl") ? 4 : 0);
  return std::string(type);
}

class ModelSummary final : public Callback {
 public:
  static constexpr std::string_view name() { return "model_summary"; }
  static constexpr std::string_view help() {
    return "Prints the submodules and their sizes when a fit starts. On by "
           "default.";
  }

  static OptionTable option_table() {
    return {
        {"max_depth", "integer", "1", "How many levels to list; -1 for all."}};
  }

  explicit ModelSummary(const Options& options)
      : max_depth_(options.get("max_depth", 1, Range::at_least(-1))) {}

  void on_fit_start(Run& run) override {
    if (run.group().rank() != 0) {
      return;
    }
    TableRows rows = {{"Name", "Type", "Mode", "Parameters"}};
    for (const auto& submodule : submodules_of(run.module())) {
      if (submodule.depth > 0 &&
          (max_depth_ < 0 || submodule.depth <= max_depth_)) {
        rows.push_back({submodule.name, short_type_name(submodule.type),
                        submodule.is_training ? "train" : "eval",
                        std::to_string(ParameterCount(*submodule.module).all)});
      }
    }
    const ParameterCount total(run.module());
    std::cerr << (rows.size() > 1 ? format_table(rows, 3) : "")
              << fmt::format(
                     "{} parameters, {} of them trainable, {:.3g} MB\n\n",
                     total.all, total.trainable, total.megabytes);
  }

 private:
  int max_depth_;
};

}  // namespace

void add_model_summary(Registry& registry) {
  registry.add<ModelSummary>();
}

}  // namespace levin::detail
