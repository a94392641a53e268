#include "exported_task.h"

#include <fmt/format.h>

#include <levin/models/fine_tuning.h>
#include <levin/models/layers.h>
#include <levin/models/onnx.h>
#include <levin/support/modules.h>
#include <levin/support/text.h>
#include <levin/train/weights.h>

namespace levin::detail {
namespace {

using Path = std::filesystem::path;

/// What Hugging Face's models call their own loss.
constexpr std::string_view kLossOutput = "loss";

Options options_of_model(const Options& model) {
  if (!model.has_value()) {
    model.fail(
        R"(is missing. Expected {"name": "exported", "options": {"path": "net.pt2"}})");
  }
  model.choice("name", {"exported"});
  return model["options"];
}

/// One pattern, or a list of them.
Names read_patterns(const Options& value) {
  if (value.type() == Options::Type::kString) {
    return {value.as<std::string>()};
  }
  if (value.has_value() && value.type() != Options::Type::kList) {
    value.fail(fmt::format(
        R"(expected a pattern such as "layers.*" or a list of them, found {})",
        value.to_json()));
  }
  return value.has_value() ? value.as<Names>() : Names();
}

/// Gives an error from `change` the place of its options.
template <typename Change>
void apply_at(const Options& options, const Change& change) {
  options.reject_unknown_keys();
  try {
    change();
  } catch (const Error& error) {
    options.fail(error.what());
  }
}

void prepare_for_fine_tuning(ExportedImpl& net, const Options& options) {
  Names new_weights;
  if (const Options head = options["head"]; head.has_value()) {
    const auto layer = head.get<std::string>("layer");
    const auto outputs = head["outputs"].as<int64_t>(Range::at_least(1));
    apply_at(head, [&] { replace_head(net, layer, outputs); });
    new_weights = {layer + ".*"};
  }

  // The file may have the old head or the new one.
  if (const auto weights = options.find<Path>("weights");
      weights && !load_weights(net, *weights, {.strict = false}).empty()) {
    load_weights(net, *weights, {.exclude = new_weights});
  }

  if (const Options lora = options["lora"]; lora.has_value()) {
    LoraOptions chosen{.layers = read_patterns(lora["layers"]),
                       .rank = lora.get<int64_t>("rank", 8, Range::at_least(1)),
                       .alpha = lora.find<double>("alpha"),
                       .trainable = read_patterns(lora["trainable"])};

    // A new head would be useless with the weights that it was drawn with.
    std::ranges::copy(new_weights, std::back_inserter(chosen.trainable));
    const auto adapters = lora.find<Path>("weights");
    apply_at(lora, [&] { add_lora(net, chosen); });

    if (adapters) {
      chosen.trainable.emplace_back(kLoraFactors);
      load_weights(net, *adapters, {.include = chosen.trainable});
    }
  }
}

/// Keyword arguments are inputs in the order in which the export got them.
void check_fields(const Names& fields, const ExportedImpl& net,
                  const Options& place) {
  Names inputs;
  for (const auto& input : net.inputs()) {
    inputs.push_back(input.name);
  }
  if (fields.size() != inputs.size()) {
    place.fail(
        fmt::format("lists {} field(s) of the batch, expected one for each of "
                    "the model's inputs: {}",
                    fields.size(), quoted_list(inputs)));
  }

  for (size_t i = 0; i < fields.size(); ++i) {
    if (fields[i] != inputs[i] && std::ranges::count(inputs, fields[i]) > 0 &&
        std::ranges::count(fields, inputs[i]) > 0) {
      place.fail(fmt::format(
          R"(would give the field "{}" to the input "{}". Expected the order of the model's inputs: {})",
          fields[i], inputs[i], quoted_list(inputs)));
    }
  }
}

}  // namespace

ExportedTask::ExportedTask(const Options& model)
    : options_(options_of_model(model)),
      net_(options_.get<Path>("path"),
           ExportedOptions{
               .eval_path = options_.find<Path>("eval_path").value_or(""),
               .recompute = read_patterns(options_["recompute"])}),
      typical_weight_(at::empty({0}, at::kFloat)),
      fields_(options_.get("inputs", Names{"x"})),
      output_(options_.find<std::string>("output")),
      mask_(options_.find<std::string>("mask")) {
  check_fields(fields_, *net_, options_["inputs"]);
  prepare_for_fine_tuning(*net_, options_);
  for (const at::Tensor& parameter : net_->parameters()) {
    if (parameter.is_floating_point()) {
      typical_weight_ = parameter;
      break;
    }
  }

  offer_function("forward", [this](const at::Tensor& input) {
    return output_among(net_->call({input}));
  });
  if (const auto path = options_.find<Path>("teacher")) {
    teacher_ = Exported(*path);
    teacher_->eval();
    offer_function("teacher", [this](const at::Tensor& input) {
      const c10::NoGradGuard no_grad;
      return teacher_->forward(input);
    });
  }
}

void ExportedTask::setup(Run& run) {
  if (teacher_) {
    move_module(*teacher_, run.device(), float_type());
  }
}

/// Whole numbers may be stored in any width. Pixels as bytes are not converted,
/// since only the user knows their scale.
std::vector<at::Tensor> ExportedTask::inputs_from(const Batch& batch) const {
  std::vector<at::Tensor> inputs;
  for (size_t i = 0; i < fields_.size(); ++i) {
    const at::Tensor& field = batch[fields_[i]];
    const at::ScalarType type =
        net_->inputs()[i].type.value_or(field.scalar_type());
    const bool is_whole =
        at::isIntegralType(type, /*includeBool=*/true) &&
        at::isIntegralType(field.scalar_type(), /*includeBool=*/true);
    inputs.push_back(is_whole ? field.to(type) : field);
  }
  return inputs;
}

const at::Tensor& ExportedTask::output_among(const Batch& outputs) const {
  Names names;
  for (const auto& [name, tensor] : outputs.fields()) {
    if (output_ ? name == *output_ : name != kLossOutput) {
      return tensor;
    }
    names.push_back(name);
  }
  if (!output_ && outputs.contains(kLossOutput)) {
    return outputs[kLossOutput];
  }
  options_["output"].fail(no_such("output", output_.value_or("output"), names));
}

Step ExportedTask::step(const Batch& batch) {
  const Batch outputs = net_->call(inputs_from(batch));
  Step result{.output = output_among(outputs)};
  if (mask_) {
    result.mask = batch[*mask_].to(at::kBool);
  }

  for (const auto& [name, tensor] : outputs.fields()) {
    if (name == kLossOutput) {
      result.loss = tensor;
    } else if (!tensor.is_same(result.output) && !batch.contains(name)) {
      result.extras.set(name, tensor);
    }
  }
  return result;
}

void ExportedTask::write_onnx(const Batch& example, const Path& file) {
  std::vector<at::Tensor> inputs = inputs_from(example);
  const auto fixed_size = net_->inputs().at(0).fixed_batch_size;
  if (fixed_size) {
    warn(
        fmt::format("the model was exported for batches of {0}, so {1} takes "
                    "no others. For any size, export it with dynamic_shapes",
                    *fixed_size, file.string()));
    for (at::Tensor& input : inputs) {
      input = input.index_select(
          0, at::arange(*fixed_size).remainder(input.size(0)));
    }
  }

  ExampleInputs named(inputs);
  for (const auto& input : net_->inputs()) {
    named.names.push_back(input.name);
  }

  // Without the loss, the file has no use for labels either.
  const auto forward = [this](const Batch& given) {
    const Batch all = net_->call(ExampleInputs(given).tensors);
    Batch shipped;
    for (const auto& [name, tensor] : all.fields()) {
      if (tensor.is_same(output_among(all)) ||
          (!output_ && name != kLossOutput)) {
        shipped.set(name, tensor);
      }
    }
    return shipped;
  };
  detail::write_onnx(*net_, forward, named, file,
                     {.dynamic_batch = !fixed_size});
}

}  // namespace levin::detail
