#include <algorithm>
#include <mutex>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/models/exported.h>
#include <levin/models/layers.h>
#include <levin/models/model_file.h>
#include <levin/support/modules.h>
#include <levin/support/name_patterns.h>

namespace levin {
namespace detail {
namespace {

using TensorKind = ModelTensor::Kind;

/// Makes the layers on the way that are not there yet.
ExportedLayer& layer_at(ExportedLayer& root, const std::string& name,
                        const ModelFile& file) {
  constexpr int64_t kDeepest = 100;
  if (name.empty()) {
    return root;
  }
  if (std::ranges::count(name, '.') > kDeepest) {
    throw Error(fmt::format("the name \"{}\" is too long", abridged(name)));
  }

  const auto [outer, own] = split_last_name(name);
  ExportedLayer& parent = layer_at(root, outer, file);
  const auto children = parent.named_children();
  if (const auto* child = children.find(own)) {
    return static_cast<ExportedLayer&>(**child);
  }

  const auto known = std::ranges::find(file.layers, name, &ModelLayer::name);
  return *parent.register_module(
      own, std::make_shared<ExportedLayer>(
               known == file.layers.end() ? "Module" : known->type));
}

void register_tensors(ExportedLayer& root, const ModelFile& file) {
  for (const auto& [name, kind, value] : file.tensors) {
    if (kind == TensorKind::kConstant) {
      continue;
    }

    const auto [outer, own] = split_last_name(name);
    ExportedLayer& layer = layer_at(root, outer, file);
    layer.members[own] =
        kind == TensorKind::kParameter
            ? layer.register_parameter(own, value, value.requires_grad())
            : layer.register_buffer(own, value);
    if (kind == TensorKind::kTransientBuffer) {
      layer.transient_buffers.push_back(own);
    }
  }
}

void mark_recomputed(ModelFile& file, const Names& patterns) {
  if (!file.computation->can_recompute()) {
    throw Error(file.path.string() +
                ": recompute needs a .pt2 file, since Levin cannot look into "
                "TorchScript. Save the model with torch.export");
  }
  Names names;
  for (const ModelLayer& layer : std::span(file.layers).subspan(1)) {
    names.push_back(layer.name);
  }
  check_patterns(patterns, names, file.path.string() + ": recompute",
                 "submodule");

  std::map<std::string, int> numbers;
  for (const ModelLayer& layer : file.layers) {
    int number = kNotRecomputed;
    for (std::string name = layer.name; !name.empty();
         name = split_last_name(name).first) {
      if (matches_any(name, patterns)) {
        number = numbers.try_emplace(name, numbers.size()).first->second;
      }
    }
    file.recomputed_with.push_back(number);
  }
}

std::vector<ModelFile> read_model_files(const std::filesystem::path& path,
                                        const ExportedOptions& options) {
  std::vector<ModelFile> files = {read_model_file(path)};
  if (!options.recompute.empty()) {
    mark_recomputed(files.front(), options.recompute);
  }
  if (options.eval_path.empty()) {
    return files;
  }

  files.push_back(read_model_file(options.eval_path));
  const std::vector<ModelTensor>& trained = files.front().tensors;
  for (ModelTensor& tensor : files.back().tensors) {
    if (tensor.kind == TensorKind::kConstant) {
      continue;
    }
    const auto twin =
        std::ranges::find(trained, tensor.name, &ModelTensor::name);
    if (twin == trained.end() || twin->kind == TensorKind::kConstant ||
        twin->value.sizes() != tensor.value.sizes()) {
      throw Error(
          fmt::format("{}: its \"{}\" has no match in {}. Expected two exports "
                      "of one model",
                      options.eval_path.string(), tensor.name, path.string()));
    }
    tensor.value = twin->value;
  }
  return files;
}

}  // namespace

/// A file's computation, and where in a module it finds its tensors and modes.
class BoundModel {
 public:
  BoundModel(ModelFile file, ExportedLayer& root) : file_(std::move(file)) {
    for (const auto& [name, kind, value] : file_.tensors) {
      const auto [outer, own] = split_last_name(name);
      const at::Tensor* member =
          kind == TensorKind::kConstant
              ? nullptr
              : &layer_at(root, outer, file_).members.at(own);
      members_.push_back(member);
    }

    for (const ModelLayer& layer : file_.layers) {
      layers_.push_back(&layer_at(root, layer.name, file_));
    }
    for (const auto& inner : root.modules(/*include_self=*/false)) {
      inner_layers_.emplace_back(inner);
    }
    for (const auto& [name, type, fixed_batch_size] : file_.inputs) {
      inputs_.push_back(
          {.name = name, .type = type, .fixed_batch_size = fixed_batch_size});
    }
  }

  const ModelFile& file() const { return file_; }
  const std::vector<ExportedImpl::Input>& inputs() const { return inputs_; }

  Batch run(const std::vector<at::Tensor>& inputs) {
    check_call(inputs);

    ModelState state{.recomputed_with = file_.recomputed_with,
                     .saved_type = file_.saved_type,
                     .current_type = file_.saved_type};
    if (const at::Tensor weight = file_.typical_weight(); weight.defined()) {
      state.device = weight.device();
      state.current_type = weight.scalar_type();
    } else if (!inputs.empty()) {
      state.device = inputs.front().device();
    }

    for (size_t i = 0; i < members_.size(); ++i) {
      state.tensors.push_back(members_[i] != nullptr ? *members_[i]
                                                     : constant(i, state));
    }
    for (const ExportedLayer* layer : layers_) {
      state.is_training.push_back(layer->is_training());
    }
    file_.computation->warn_about_mode(state.is_training.front(), file_.path);
    return file_.computation->run(inputs, state);
  }

 private:
  void check_call(const std::vector<at::Tensor>& inputs) const {
    if (std::ranges::any_of(
            inner_layers_, [](const auto& layer) { return layer.expired(); })) {
      throw Error(fmt::format(
          "{}: a submodule has been replaced, but the exported graph cannot "
          "call another. Use levin::replace_head, or put the new layer after "
          "the model",
          file_.path.string()));
    }

    const auto given = std::ranges::count_if(inputs, &at::Tensor::defined);
    if (given != std::ssize(inputs) || inputs.size() != inputs_.size()) {
      Names names;
      for (const auto& input : inputs_) {
        names.push_back(input.name);
      }
      throw Error(fmt::format(
          "{}: was called with {} tensor(s), expected {}: {}",
          file_.path.string(), given, names.size(), quoted_list(names)));
    }
  }

  /// Constants are not registered, so they follow the module only here.
  at::Tensor constant(size_t index, const ModelState& state) {
    const at::Tensor& saved = file_.tensors[index].value;
    const at::ScalarType type = state.converted(saved.scalar_type());

    const std::scoped_lock lock(mutex_);
    at::Tensor& placed = placed_constants_[index];
    if (!placed.defined() || placed.device() != state.device ||
        placed.scalar_type() != type) {
      const c10::InferenceMode plain_tensors(false);
      placed = saved.to(state.device, type);
    }
    return placed;
  }

  ModelFile file_;
  std::vector<ExportedImpl::Input> inputs_;
  std::vector<const at::Tensor*> members_;  // null for a constant
  std::vector<const ExportedLayer*> layers_;
  std::vector<std::weak_ptr<torch::nn::Module>> inner_layers_;

  std::mutex mutex_;
  std::map<size_t, at::Tensor> placed_constants_;
};

Names transient_buffers_of(const torch::nn::Module& module) {
  Names names;
  if (const auto* layer = dynamic_cast<const ExportedLayer*>(&module)) {
    names = layer->transient_buffers;
  }
  for (const auto& child : module.named_children()) {
    for (const std::string& name : transient_buffers_of(*child.value())) {
      names.push_back(join_names(child.key(), name));
    }
  }
  return names;
}

}  // namespace detail

ExportedImpl::ExportedImpl(const std::filesystem::path& path,
                           const ExportedOptions& options)
    : ExportedImpl(detail::read_model_files(path, options)) {}

ExportedImpl::ExportedImpl(const std::vector<detail::ModelFile>& files)
    : ExportedLayer(files.front().layers.front().type) {
  try {
    const c10::InferenceMode plain_tensors(false);
    detail::register_tensors(*this, files.front());
    for (const detail::ModelFile& file : files) {
      models_.push_back(std::make_shared<detail::BoundModel>(file, *this));
    }
  } catch (const std::exception& error) {
    throw Error(fmt::format("{}: cannot be read as a model: {}",
                            files.front().path.string(), message_of(error)));
  }
}

at::Tensor ExportedImpl::forward(const at::Tensor& input) {
  const Batch outputs = call({input});
  return outputs.fields().empty() ? at::Tensor()
                                  : outputs.fields().front().second;
}

Batch ExportedImpl::call(const std::vector<at::Tensor>& inputs) {
  return (is_training() ? models_.front() : models_.back())->run(inputs);
}

const std::vector<ExportedImpl::Input>& ExportedImpl::inputs() const {
  return models_.front()->inputs();
}

std::shared_ptr<torch::nn::Module> ExportedImpl::clone(
    const std::optional<at::Device>& device) const {
  // The files share their tensors with this module. Tied ones get one copy.
  std::map<const c10::TensorImpl*, at::Tensor> copies;
  std::vector<detail::ModelFile> files;
  for (const auto& model : models_) {
    for (auto& [name, kind, value] :
         files.emplace_back(model->file()).tensors) {
      at::Tensor& copy = copies[value.unsafeGetTensorImpl()];
      if (!copy.defined()) {
        copy = kind == detail::TensorKind::kConstant
                   ? value
                   : value.detach()
                         .to(device.value_or(value.device()))
                         .clone()
                         .requires_grad_(value.requires_grad());
      }
      value = copy;
    }
  }

  const std::shared_ptr<ExportedImpl> twin(new ExportedImpl(files));
  const auto own = named_modules("", /*include_self=*/false);
  const auto theirs = twin->named_modules("", /*include_self=*/false);
  if (own.keys() != theirs.keys()) {
    throw Error(
        "clone: the exported model has adapters or other added layers. Clone "
        "it before you add them");
  }

  twin->train(is_training());
  for (const auto& layer : own) {
    theirs[layer.key()]->train(layer.value()->is_training());
  }
  return twin;
}

}  // namespace levin
