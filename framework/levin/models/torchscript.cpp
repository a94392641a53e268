#include <mutex>

#include <fmt/format.h>
#include <torch/csrc/jit/api/function_impl.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/python/update_graph_executor_opt.h>
#include <torch/csrc/jit/serialization/import.h>

#include <levin/core/error.h>
#include <levin/io/torch_archive.h>
#include <levin/models/model_file.h>
#include <levin/models/operator_rules.h>

namespace levin::detail {
namespace {

namespace jit = torch::jit;

/// LibTorch would call this method while it loads the file.
void refuse_code_that_runs_on_load(TorchArchive& archive) {
  for (const std::string& name : archive.record_names()) {
    if (name.starts_with("code/") &&
        archive.text(name).find("__setstate__") != std::string::npos) {
      throw Error(
          "it has a __setstate__ method, which would run while it is loaded. "
          "Export the model with torch.export");
    }
  }
}

/// A script asks its module for the mode, where a trace has a constant.
void note_fixed_mode(const jit::Node& node, const c10::FunctionSchema& schema,
                     ModeWarnings& warnings) {
  const auto constant = [&](const char* name) {
    const auto position = schema.argumentIndexWithName(name);
    return position ? jit::toIValue(node.input(*position)) : std::nullopt;
  };
  const auto is_zero = [&](const char* name) {
    const auto value = constant(name);
    return value &&
           (value->isNone() || (value->isDouble() && value->toDouble() == 0));
  };
  if (is_zero("running_mean") || is_zero("p") || is_zero("dropout")) {
    return;
  }

  for (const char* name : {"training", "train", "use_input_stats"}) {
    if (const auto flag = constant(name); flag && flag->isBool()) {
      (flag->toBool() ? warnings.for_eval : warnings.for_training) =
          fmt::format(
              "its {} stays in {} mode, as in any file from torch.jit.trace. "
              "Export "
              "the model with torch.export",
              schema.name(), flag->toBool() ? "training" : "eval");
    }
  }
}

void check_operators(jit::Block& block, ModeWarnings& warnings) {
  for (jit::Node* node : block.nodes()) {
    if (const c10::FunctionSchema* schema = node->maybeSchema();
        schema != nullptr && !node->kind().is_prim()) {
      check_touches_no_files(*schema);
      note_fixed_mode(*node, *schema, warnings);
    }
    for (jit::Block* inner : node->blocks()) {
      check_operators(*inner, warnings);
    }
    if (node->hasAttribute(jit::attr::Subgraph)) {
      check_operators(*node->g(jit::attr::Subgraph)->block(), warnings);
    }
  }
}

void add_outputs(const std::string& name, const c10::IValue& value,
                 Batch& outputs) {
  if (value.isTensor()) {
    outputs.set(name.empty() ? "output" : name, value.toTensor());
  } else if (value.isGenericDict()) {
    for (const auto& entry : value.toGenericDict()) {
      const c10::IValue& key = entry.key();
      add_outputs(
          join_names(name, key.isString() ? key.toStringRef() : c10::str(key)),
          entry.value(), outputs);
    }
  } else if (value.isTuple() || value.isList()) {
    const auto fields =
        value.isTuple() ? value.toTupleRef().type()->names() : std::nullopt;
    const c10::ArrayRef<c10::IValue> items =
        value.isTuple() ? value.toTupleRef().elements().asArrayRef()
                        : value.toListRef();
    for (size_t i = 0; i < items.size(); ++i) {
      add_outputs(join_names(name, fields ? std::string(fields->at(i))
                                          : std::to_string(i)),
                  items[i], outputs);
    }
  }
}

/// The script's own objects only lend their code. Each call gives them the
/// module's tensors and modes.
class ScriptComputation final : public Computation {
 public:
  ScriptComputation(const jit::Module& script, ModeWarnings warnings,
                    ModelFile& file)
      : Computation(std::move(warnings)), script_(script) {
    for (const auto& [name, layer] : script.named_modules()) {
      layers_.push_back(layer);
      file.layers.push_back(
          {.name = name, .type = layer.type()->name()->name()});
      add_tensors(name, layer, file);
    }

    const c10::FunctionSchema& schema =
        script.get_method("forward").function().getSchema();
    for (const c10::Argument& argument :
         c10::ArrayRef(schema.arguments()).slice(1)) {
      if (argument.default_value()) {
        break;
      }
      if (!c10::TensorType::get()->isSubtypeOf(*argument.type())) {
        throw Error(fmt::format(
            "its forward() takes \"{}\" as {}, expected a tensor. Export the "
            "model with torch.export",
            argument.name(), argument.type()->annotation_str()));
      }
      file.inputs.push_back({.name = argument.name()});
    }
  }

  Batch run(const std::vector<at::Tensor>& inputs,
            const ModelState& state) const override {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < places_.size(); ++i) {
      places_[i].layer._ivalue()->setSlot(places_[i].slot, state.tensors[i]);
    }
    for (size_t i = 0; i < layers_.size(); ++i) {
      if (layers_[i].hasattr("training")) {
        layers_[i]._ivalue()->setAttr("training",
                                      static_cast<bool>(state.is_training[i]));
      }
    }

    // The optimizer would change the rounding after a few calls.
    const jit::GraphOptimizerEnabledGuard unoptimized(false);
    Batch outputs;
    add_outputs("",
                script_.get_method("forward")({inputs.begin(), inputs.end()}),
                outputs);
    keep_assigned_buffers(state);
    return outputs;
  }

 private:
  struct Place {
    jit::Module layer;
    size_t slot;
  };

  void add_tensors(const std::string& name, const jit::Module& layer,
                   ModelFile& file) {
    using enum ModelTensor::Kind;
    const c10::ClassType& type = *layer.type();
    for (size_t slot = 0; slot < type.numAttributes(); ++slot) {
      const c10::IValue& value = layer._ivalue()->getSlot(slot);
      if (value.isTensor() && value.toTensor().defined()) {
        places_.push_back({.layer = layer, .slot = slot});
        file.tensors.push_back(
            {.name = join_names(name, type.getAttributeName(slot)),
             .kind = type.is_parameter(slot) ? kParameter
                     : type.is_buffer(slot)  ? kBuffer
                                             : kConstant,
             .value = value.toTensor()});
      }
    }
  }

  /// A script may assign a new tensor to a buffer, where the module has the
  /// old.
  void keep_assigned_buffers(const ModelState& state) const {
    const c10::NoGradGuard no_grad;
    for (size_t i = 0; i < places_.size(); ++i) {
      const c10::IValue& now =
          places_[i].layer._ivalue()->getSlot(places_[i].slot);
      if (now.isTensor() && !now.toTensor().is_same(state.tensors[i])) {
        state.tensors[i].resize_as_(now.toTensor()).copy_(now.toTensor());
      }
    }
  }

  jit::Module script_;
  std::vector<jit::Module> layers_;
  std::vector<Place> places_;
  mutable std::mutex mutex_;
};

}  // namespace

ModelFile read_torchscript(TorchArchive& archive,
                           const std::filesystem::path& path) {
  refuse_code_that_runs_on_load(archive);
  const jit::Module script = jit::load(path.string(), at::kCPU);
  if (!script.find_method("forward")) {
    throw Error(
        "it has no forward(), like a file from torch::save. Load that into its "
        "C++ class with torch::load");
  }

  ModeWarnings warnings;
  for (jit::Function* function :
       script._ivalue()->compilation_unit()->get_functions()) {
    check_operators(*jit::toGraphFunction(*function).graph()->block(),
                    warnings);
  }

  ModelFile file{.path = path};
  file.computation =
      std::make_shared<ScriptComputation>(script, std::move(warnings), file);
  return file;
}

}  // namespace levin::detail
