#include <map>

#include <ATen/ops/empty.h>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/io/json.h>
#include <levin/io/pt2_archive.h>
#include <levin/support/text.h>

namespace levin::detail {
namespace {

/// torch.export.save calls the program "model".
void check_has_program(TorchArchive& archive) {
  if (!archive.has_record("models/model.json")) {
    throw Error(
        "it holds no exported program called \"model\". Write it with "
        "torch.export.save, not with AOTInductor");
  }
}

std::vector<int64_t> static_sizes(const Json& sizes) {
  constexpr size_t kMostDimensions = 64;
  if (sizes.size() > kMostDimensions) {
    throw Error(fmt::format("a tensor has {} dimensions", sizes.size()));
  }

  std::vector<int64_t> numbers;
  for (const Json& size : sizes) {
    numbers.push_back(size.at("as_int").get<int64_t>());
  }
  return numbers;
}

at::Tensor indexed_tensor(TorchArchive& archive, const std::string& folder,
                          const std::string& name, const Json& entry) {
  constexpr int kStrided = 7;
  const Json& meta = entry.at("tensor_meta");
  if (entry.at("use_pickle").get<bool>() || meta.at("layout") != kStrided) {
    throw Error(fmt::format(
        "\"{}\" is a Python object or a special kind of tensor. Expected a "
        "plain, dense tensor, so export the model before you quantize it",
        abridged(name)));
  }

  const auto type = pt2_scalar_type(meta.at("dtype").get<int64_t>());
  const auto sizes = static_sizes(meta.at("sizes"));
  const at::Tensor elements = archive.storage(
      folder + "/" + entry.at("path_name").get<std::string>(), type);
  if (elements.numel() == 0 && std::ranges::count(sizes, 0) == 0) {
    throw Error(fmt::format(
        "\"{}\" has no values. Export a model with real weights, not one on "
        "the meta device",
        abridged(name)));
  }

  // as_strided checks that the view lies inside the storage.
  const c10::InferenceMode plain_tensors(false);
  return elements
      .as_strided(sizes, static_sizes(meta.at("strides")),
                  meta.at("storage_offset").at("as_int").get<int64_t>())
      .detach()
      .requires_grad_(entry.at("is_param").get<bool>() &&
                      meta.at("requires_grad").get<bool>());
}

NamedTensors indexed_tensors(TorchArchive& archive, const std::string& folder) {
  check_has_program(archive);
  const auto index = fmt::format("data/{0}/model_{0}_config.json", folder);
  if (!archive.has_record(index)) {
    throw Error(
        "it keeps its weights in a pickle, as old versions of PyTorch did. "
        "Export the model again with PyTorch 2.9 or later");
  }

  NamedTensors tensors;
  std::multimap<const void*, at::Tensor> by_address;
  try {
    const Json entries = parse_shallow_json(archive.text(index));
    for (const auto& [name, entry] :
         entries.at("config").get_ref<const Json::object_t&>()) {
      at::Tensor tensor = indexed_tensor(archive, folder, name, entry);

      const auto [first, last] = by_address.equal_range(tensor.data_ptr());
      const auto twin = std::find_if(first, last, [&](const auto& other) {
        return other.second.is_set_to(tensor) &&
               other.second.scalar_type() == tensor.scalar_type();
      });
      if (twin != last) {
        tensor = twin->second;
      }
      by_address.emplace(tensor.data_ptr(), tensor);
      tensors.insert(name, tensor);
    }
  } catch (const Json::exception& error) {
    throw Error(
        fmt::format("its \"{}\" is damaged: {:.200}", index, error.what()));
  }
  return tensors;
}

}  // namespace

at::ScalarType pt2_scalar_type(int64_t code) {
  static const std::map<int64_t, at::ScalarType> types = {
      {1, at::kByte},
      {2, at::kChar},
      {3, at::kShort},
      {4, at::kInt},
      {5, at::kLong},
      {6, at::kHalf},
      {7, at::kFloat},
      {8, at::kDouble},
      {9, at::kComplexHalf},
      {10, at::kComplexFloat},
      {11, at::kComplexDouble},
      {12, at::kBool},
      {13, at::kBFloat16},
      {28, at::kUInt16},
      {29, at::kFloat8_e4m3fn},
      {30, at::kFloat8_e5m2},
      {31, at::kFloat8_e4m3fnuz},
      {32, at::kFloat8_e5m2fnuz},
      {33, at::kFloat8_e8m0fnu},
      {34, at::kUInt32},
      {35, at::kUInt64}};

  const auto found = types.find(code);
  if (found == types.end()) {
    throw Error(fmt::format("it uses the unknown tensor type {}", code));
  }
  return found->second;
}

std::string read_pt2_program(TorchArchive& archive) {
  check_has_program(archive);
  return archive.text("models/model.json");
}

NamedTensors read_pt2_weights(TorchArchive& archive) {
  return indexed_tensors(archive, "weights");
}

NamedTensors read_pt2_constants(TorchArchive& archive) {
  return indexed_tensors(archive, "constants");
}

}  // namespace levin::detail
