#include <fmt/format.h>
#include <fmt/ranges.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/tensor_encoding.h>
#include <levin/io/torch_save.h>
#include <levin/support/modules.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/weights.h>

namespace levin {
namespace {

LoadWeightsReport compare(const NamedTensors& weights, const StateDict& saved) {
  LoadWeightsReport report;
  for (const auto& weight : weights) {
    if (!saved.contains(weight.key())) {
      report.missing.push_back(weight.key());
    } else if (saved.tensor(weight.key()).sizes() != weight->sizes()) {
      report.misshaped.push_back(weight.key());
    }
  }
  for (const auto& name : saved.names()) {
    if (!weights.contains(name)) {
      report.unexpected.push_back(name);
    }
  }
  return report;
}

}  // namespace

bool LoadWeightsReport::empty() const {
  return missing.empty() && unexpected.empty() && misshaped.empty();
}

StateDict detail::as_state_dict(const NamedTensors& tensors) {
  StateDict state;
  for (const auto& item : tensors) {
    state.set(item.key(), item.value());
  }
  return state;
}

std::vector<std::string> detail::differences(const NamedTensors& weights,
                                             const StateDict& saved) {
  const LoadWeightsReport report = compare(weights, saved);
  std::vector<std::string> lines;
  if (!report.missing.empty()) {
    lines.push_back("missing from the file: " + quoted_list(report.missing));
  }
  if (!report.unexpected.empty()) {
    lines.push_back("not in the model: " + quoted_list(report.unexpected));
  }
  for (const auto& name : report.misshaped) {
    lines.push_back(fmt::format("\"{}\" is {} in the file, but {} in the model",
                                name, describe(saved.tensor(name)),
                                describe(weights[name])));
  }
  return lines;
}

void detail::assign_weights(const NamedTensors& weights,
                            const StateDict& saved) {
  for (const auto& weight : weights) {
    if (saved.contains(weight.key()) &&
        saved.tensor(weight.key()).sizes() == weight->sizes()) {
      saved.copy_to(weight.key(), weight.value());
    }
  }
}

void save_weights(const torch::nn::Module& module,
                  const std::filesystem::path& path) {
  // Python expects each tensor under its own name, so sparse ones become dense.
  StateDict dense;
  for (const auto& weight : detail::weights_of(module)) {
    dense.set(weight.key(), weight->detach().to_dense());
  }
  detail::write_safetensors(path, {.tensors = detail::encode_tensors(dense),
                                   .metadata = {{"format", "pt"}}});
}

LoadWeightsReport load_weights(torch::nn::Module& module,
                               const std::filesystem::path& path,
                               const LoadWeightsOptions& options) {
  const StateDict saved =
      detail::is_torch_save(path)
          ? detail::read_torch_save(path)
          : detail::weights_in(detail::read_safetensors(path).tensors);
  const NamedTensors weights = detail::weights_of(module);

  LoadWeightsReport report = compare(weights, saved);
  if (options.strict && !report.empty()) {
    throw Error(
        fmt::format("{}: does not fit the model:\n  {}", path.string(),
                    fmt::join(detail::differences(weights, saved), "\n  ")));
  }
  detail::assign_weights(weights, saved);
  return report;
}

}  // namespace levin
