#include <c10/util/ScopeExit.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/tensors.h>
#include <levin/io/base_weights.h>
#include <levin/io/json.h>
#include <levin/io/tensor_encoding.h>
#include <levin/io/weights_file.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

StateDict tensors_of_base(const fs::path& path) {
  // This also ends a circle of checkpoints that name each other.
  thread_local bool is_reading_base = false;
  if (std::exchange(is_reading_base, true)) {
    throw Error("a base cannot be a checkpoint that has a base itself");
  }
  const auto done = c10::make_scope_exit([] { is_reading_base = false; });
  return decode_tensors(read_weights_file(path, {}).tensors);
}

/// A run may have converted the model, so the base's tensor is converted too.
bool has_same_values(const at::Tensor& weight, const at::Tensor& original) {
  return fits_safetensors(original) && weight.sizes() == original.sizes() &&
         weight.is_floating_point() == original.is_floating_point() &&
         weight.equal(original.to(weight.scalar_type()));
}

/// A project that has been moved has its base in a folder above the checkpoint.
fs::path find_base(const fs::path& checkpoint, const fs::path& recorded) {
  std::error_code unreadable;
  if (fs::is_regular_file(recorded, unreadable)) {
    return recorded;
  }

  for (fs::path folder = fs::absolute(checkpoint);
       folder.has_relative_path();) {
    folder = folder.parent_path();
    if (fs::is_regular_file(folder / recorded.filename(), unreadable)) {
      return folder / recorded.filename();
    }
  }
  throw Error(
      "the file is missing. Put it back, or into a folder above the "
      "checkpoint");
}

at::ScalarType type_called(const std::string& name) {
  for (const auto type : {at::kFloat, at::kDouble, at::kHalf, at::kBFloat16}) {
    if (type_name(type) == name) {
      return type;
    }
  }
  throw Error(fmt::format("found the unknown type \"{}\"", abridged(name)));
}

}  // namespace

void BaseWeights::check_is_readable() const {
  try {
    tensors_of_base(path_);
  } catch (const Error& error) {
    throw Error(fmt::format("trainer.base_weights: {}", error.what()));
  }
}

std::map<std::string, BaseWeights::Twin> BaseWeights::find_twins(
    const NamedTensors& weights) const {
  const StateDict base = tensors_of_base(path_);
  const Names names = base.names();

  std::map<std::string, Twin> twins;
  for (const auto& weight : weights) {
    if (!weight->is_floating_point() || !fits_safetensors(weight.value())) {
      continue;
    }

    // The model may hold the base under a prefix, or the other way round.
    const at::Tensor own = weight->detach().cpu();
    const auto twin = std::ranges::find_if(names, [&](const std::string& name) {
      return (name.ends_with(weight.key()) || weight.key().ends_with(name)) &&
             has_same_values(own, base.tensor(name));
    });
    if (twin != names.end()) {
      twins[weight.key()] = {
          .name = *twin,
          .checksum = checksum_of(base.tensor(*twin).to(own.scalar_type()))};
    }
  }

  if (twins.empty()) {
    warn(fmt::format(
        "trainer.base_weights: no weight of the model is the same as in {}, so "
        "checkpoints hold them all",
        path_.string()));
  }
  return twins;
}

TensorFile BaseWeights::leave_out_of(const NamedTensors& weights) {
  if (!twins_) {
    twins_ = find_twins(weights);
  }

  TensorFile rest;
  Json left_out = Json::object();
  for (const auto& weight : weights) {
    const auto twin = twins_->find(weight.key());
    if (twin == twins_->end() ||
        twin->second.checksum != checksum_of(weight.value())) {
      rest.tensors.set(weight.key(), weight.value());
      continue;
    }
    append_member(left_out, weight.key(),
                  {{"name", twin->second.name},
                   {"type", type_name(weight->scalar_type())},
                   {"crc32", twin->second.checksum}});
  }

  if (!left_out.empty()) {
    rest.metadata[kBaseKey] = one_line_json(
        {{"file", fs::absolute(path_).string()}, {"weights", left_out}});
  }
  return rest;
}

StateDict read_base_weights(const fs::path& checkpoint,
                            const Metadata& metadata) {
  StateDict weights;
  if (!metadata.contains(kBaseKey)) {
    return weights;
  }

  std::string file = "another file";
  try {
    const Json record = parse_shallow_json(metadata.at(kBaseKey));
    file = record.at("file").get<std::string>();
    const StateDict base = tensors_of_base(find_base(checkpoint, file));

    for (const auto& [name, twin] : record.at("weights").items()) {
      const auto original = twin.at("name").get<std::string>();
      const auto type = type_called(twin.at("type").get<std::string>());
      if (base.contains(original)) {
        weights.set(name, base.tensor(original).to(type));
      }
      if (!weights.contains(name) ||
          twin.at("crc32") != checksum_of(weights.tensor(name))) {
        throw Error(fmt::format(
            "its \"{}\" is not what it was when the checkpoint was saved",
            abridged(original)));
      }
    }
  } catch (const std::exception& error) {
    throw BaseError(fmt::format("{}: takes its frozen weights from {}: {}",
                                checkpoint.string(), file, message_of(error)));
  }
  return weights;
}

}  // namespace levin::detail
