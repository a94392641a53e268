#include <algorithm>
#include <cmath>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <torch/nn/modules/linear.h>

#include <levin/core/error.h>
#include <levin/models/adapted_weight.h>
#include <levin/models/exported.h>
#include <levin/models/fine_tuning.h>
#include <levin/models/layers.h>
#include <levin/models/model_file.h>
#include <levin/support/modules.h>
#include <levin/support/name_patterns.h>

namespace levin {
namespace {

constexpr const char* kDownFactor = "lora_A";
constexpr const char* kUpFactor = "lora_B";

/// A linear or convolutional layer.
struct WeightedLayer {
  std::string name;
  torch::nn::Module* module;

  /// The registered parameter, and the member that forward() computes with. The
  /// latter is null for a convolution.
  at::Tensor weight;
  at::Tensor* member;

  /// Hugging Face's GPT-2 has linear layers with [inputs, outputs] weights.
  bool is_transposed;
};

std::vector<WeightedLayer> weighted_layers_of(torch::nn::Module& module) {
  std::vector<WeightedLayer> layers;
  for (const detail::Submodule& inner : detail::submodules_of(module)) {
    const auto own = inner.module->named_parameters(/*recurse=*/false);
    const at::Tensor* weight = own.find("weight");
    if (weight == nullptr || weight->dim() < 2) {
      continue;
    }

    const auto is_a = [&](std::string_view word) {
      return inner.type.find(word) != std::string::npos;
    };
    WeightedLayer layer{.name = inner.name,
                        .module = inner.module,
                        .weight = *weight,
                        .member = nullptr,
                        .is_transposed = inner.type == "Conv1D"};

    auto* exported = dynamic_cast<detail::ExportedLayer*>(inner.module);
    if (auto* linear = dynamic_cast<torch::nn::LinearImpl*>(inner.module)) {
      layer.member = &linear->weight;
    } else if (exported != nullptr && weight->dim() == 2 &&
               (is_a("Linear") || layer.is_transposed)) {
      layer.member = &exported->members.at("weight");
    } else if (weight->dim() == 2 || !is_a("Conv") || is_a("Transpose")) {
      continue;
    }
    layers.push_back(layer);
  }
  return layers;
}

detail::Names names_of(const std::vector<WeightedLayer>& layers) {
  detail::Names names;
  for (const WeightedLayer& layer : layers) {
    names.push_back(layer.name);
  }
  return names;
}

/// A change to a tied weight would reach a layer that was not meant.
void check_can_change(const WeightedLayer& layer,
                      const NamedTensors& parameters, std::string_view caller) {
  if (layer.member != nullptr && detail::adapter_of(*layer.member) != nullptr) {
    throw Error(fmt::format("{}: \"{}\" has a LoRA adapter already", caller,
                            layer.name));
  }
  for (const auto& other : parameters) {
    if (other->is_same(layer.weight) &&
        other.key() != detail::join_names(layer.name, "weight")) {
      throw Error(fmt::format(
          "{}: the weight of \"{}\" is tied to \"{}\". Expected a layer with a "
          "weight of its own",
          caller, layer.name, other.key()));
    }
  }
}

/// As torch.nn.Linear draws its weight and its bias. They are drawn on the CPU,
/// so that the device does not change them.
at::Tensor drawn_like(const at::Tensor& like, at::IntArrayRef sizes,
                      int64_t inputs) {
  const double bound = 1 / std::sqrt(static_cast<double>(inputs));
  return at::empty(sizes, like.scalar_type())
      .uniform_(-bound, bound)
      .to(like.device());
}

/// It holds one of an adapter's two matrices, under the name that PEFT uses.
class LoraFactor final : public torch::nn::Module {
 public:
  /// A move or a conversion of the factor is passed on to `member`, if given.
  explicit LoraFactor(const at::Tensor& values, at::Tensor* member = nullptr)
      : Module("LoraFactor"),
        weight_(register_parameter("weight", values)),
        member_(member) {}

  const at::Tensor& weight() const { return weight_; }

  void to(at::Device device, at::ScalarType type, bool non_blocking) override {
    Module::to(device, type, non_blocking);
    renew_member();
  }

  void to(at::ScalarType type, bool non_blocking) override {
    Module::to(type, non_blocking);
    renew_member();
  }

  void to(at::Device device, bool non_blocking) override {
    Module::to(device, non_blocking);
    renew_member();
  }

 private:
  void renew_member() const {
    if (member_ != nullptr && detail::adapter_of(*member_) != nullptr) {
      *member_ = detail::make_adapted_weight(*detail::adapter_of(*member_));
    }
  }

  at::Tensor weight_;
  at::Tensor* member_;
};

void add_adapter(const WeightedLayer& layer, const LoraOptions& options) {
  const int64_t outputs = layer.weight.size(layer.is_transposed ? 1 : 0);
  const int64_t inputs = layer.weight.size(layer.is_transposed ? 0 : 1);
  const auto rank = static_cast<double>(options.rank);

  const auto down = layer.module->register_module(
      kDownFactor, std::make_shared<LoraFactor>(drawn_like(
                       layer.weight, {options.rank, inputs}, inputs)));
  const auto up = layer.module->register_module(
      kUpFactor,
      std::make_shared<LoraFactor>(
          layer.weight.new_zeros({outputs, options.rank}), layer.member));
  down->train(layer.module->is_training());
  up->train(layer.module->is_training());

  *layer.member =
      detail::make_adapted_weight({.base = layer.weight,
                                   .down = down->weight(),
                                   .up = up->weight(),
                                   .scale = options.alpha.value_or(rank) / rank,
                                   .is_base_transposed = layer.is_transposed,
                                   .is_transposed = layer.is_transposed});
}

}  // namespace

void replace_head(torch::nn::Module& module, const std::string& layer,
                  int64_t outputs) {
  const std::vector<WeightedLayer> layers = weighted_layers_of(module);
  const auto head = std::ranges::find(layers, layer, &WeightedLayer::name);
  if (head == layers.end()) {
    // A head is among the last layers, and a long list is cut short.
    detail::Names names = names_of(layers);
    std::ranges::reverse(names);
    throw Error("replace_head: " +
                detail::no_such("linear or convolutional layer", layer, names));
  }
  if (outputs < 1) {
    throw Error(fmt::format(
        "replace_head: expected at least 1 output, found {}", outputs));
  }
  check_can_change(*head, detail::parameters_of(module), "replace_head");

  std::vector<int64_t> sizes = head->weight.sizes().vec();
  int64_t& output_size = sizes[head->is_transposed ? 1 : 0];
  const int64_t inputs = head->weight.numel() / output_size;
  output_size = outputs;

  // The tensors stay the same objects, so the layer's members follow.
  for (const auto& own : head->module->named_parameters(/*recurse=*/false)) {
    if (own->defined() && (own.key() == "weight" || own.key() == "bias")) {
      own->mutable_grad().reset();
      own->set_data(drawn_like(
          own.value(), own.key() == "bias" ? std::vector{outputs} : sizes,
          inputs));
      own->set_requires_grad(true);
    }
  }
  if (auto* linear = dynamic_cast<torch::nn::LinearImpl*>(head->module)) {
    linear->options.out_features(outputs);
  }
}

void add_lora(torch::nn::Module& module, const LoraOptions& options) {
  if (options.layers.empty() || options.rank < 1 ||
      !std::isfinite(options.alpha.value_or(1))) {
    throw Error(fmt::format(
        "add_lora: expected at least one pattern, a rank of at least 1 and a "
        "finite alpha, found {}, {} and {}",
        options.layers.size(), options.rank,
        options.alpha.value_or(options.rank)));
  }

  std::vector<WeightedLayer> layers = weighted_layers_of(module);
  std::erase_if(layers, [](const auto& one) { return one.member == nullptr; });
  const NamedTensors parameters = detail::parameters_of(module);
  detail::check_patterns(options.layers, names_of(layers), "add_lora",
                         "linear layer");
  detail::check_patterns(options.trainable, parameters.keys(), "add_lora",
                         "parameter");

  std::erase_if(layers, [&](const WeightedLayer& layer) {
    return !detail::matches_any(layer.name, options.layers);
  });
  for (const WeightedLayer& layer : layers) {
    check_can_change(layer, parameters, "add_lora");
  }

  // Two passes, since a tied parameter may match under only one of its names.
  for (const auto& parameter : parameters) {
    if (!detail::matches(parameter.key(), detail::kLoraFactors)) {
      parameter->set_requires_grad(false);
    }
  }
  for (const auto& parameter : parameters) {
    if (detail::matches_any(parameter.key(), options.trainable)) {
      parameter->set_requires_grad(true);
    }
  }

  for (const WeightedLayer& layer : layers) {
    add_adapter(layer, options);
  }
}

std::string detail::lora_scales_of(torch::nn::Module& module) {
  std::vector<double> scales;
  for (const WeightedLayer& layer : weighted_layers_of(module)) {
    if (layer.member != nullptr && adapter_of(*layer.member) != nullptr) {
      scales.push_back(adapter_of(*layer.member)->scale);
    }
  }
  const auto repeats = std::ranges::unique(scales);
  scales.erase(repeats.begin(), repeats.end());
  return fmt::format("{}", fmt::join(scales, ", "));
}

void merge_lora(torch::nn::Module& module) {
  const c10::NoGradGuard no_grad;
  for (const WeightedLayer& layer : weighted_layers_of(module)) {
    if (layer.member == nullptr ||
        detail::adapter_of(*layer.member) == nullptr) {
      continue;
    }
    layer.weight.add_(detail::adapter_of(*layer.member)->update());
    *layer.member = layer.weight;
    layer.module->unregister_module(kDownFactor);
    layer.module->unregister_module(kUpFactor);
  }
}

}  // namespace levin
