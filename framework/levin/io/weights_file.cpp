#include <algorithm>
#include <array>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <levin/core/error.h>
#include <levin/io/base_weights.h>
#include <levin/io/safetensors.h>
#include <levin/io/torch_save.h>
#include <levin/io/weights_file.h>
#include <levin/support/file.h>

namespace levin::detail {
namespace {

std::string first_bytes(const fs::path& path) {
  std::string start(512, '\0');
  File(path, File::Mode::kRead).read_some(start.data(), start.size());
  return start;
}

/// Says what a zip file is, unless it is one of PyTorch's. Those keep all their
/// records in one folder.
std::string_view other_zip_format(std::string_view start) {
  constexpr size_t kNameLengthAt = 26;
  constexpr size_t kNameAt = 30;
  uint16_t length = 0;
  start.copy(reinterpret_cast<char*>(&length), sizeof(length), kNameLengthAt);
  const auto name = start.substr(kNameAt, length);

  if (name.ends_with(".npy")) {
    return "a NumPy .npz file, which levin::read_npz reads";
  }
  if (name.starts_with("serialized_")) {
    return "a .pt2 program from PyTorch before 2.8";
  }
  return name.find('/') == std::string::npos
             ? "a zip file that torch.save did not write"
             : "";
}

/// Says what a file is, if it is in a format that people mistake for weights.
std::string_view other_format(std::string_view start) {
  using Mark = std::pair<std::string_view, std::string_view>;
  constexpr std::array<Mark, 6> kMarks = {{
      {"version https://git-lfs",
       "a Git LFS pointer, whose file \"git lfs pull\" fetches"},
      {"\x93NUMPY", "a NumPy array, which levin::read_npy reads"},
      {"\x89HDF", "an HDF5 file"},
      {"GGUF", "a GGUF file"},
      {"\x1f\x8b\x08", "compressed with gzip"},
      {"\x80", "a plain Python pickle"},
  }};

  // The length of a safetensors header can look like a mark, but it is short
  // enough to end in zeros.
  if (start.substr(4, 5) == std::string_view("\0\0\0\0{", 5)) {
    return "";
  }
  if (start.starts_with("PK\x03\x04")) {
    return other_zip_format(start);
  }
  if (start.starts_with('\x80') &&
      start.substr(0, 24).find("\x8a\x0a\x6c\xfc\x9c\x46") !=
          std::string::npos) {
    return "in the format of PyTorch before 1.6, which Python can load and "
           "save again";
  }
  for (const auto& [mark, format] : kMarks) {
    if (start.starts_with(mark)) {
      return format;
    }
  }
  return "";
}

SavedWeights read_single_file(const fs::path& path, const WeightsQuery& query) {
  const std::string start = first_bytes(path);
  if (const auto format = other_format(start); !format.empty()) {
    throw Error(
        fmt::format("{}: is {}. Expected a safetensors file, or the result of "
                    "torch.save(model.state_dict(), path)",
                    path.string(), format));
  }
  if (start.starts_with("PK\x03\x04")) {
    return read_torch_save(path, query);
  }

  const TensorFile file = read_safetensors(
      path, EditedFile::kWarn, [](std::string_view name, uint64_t /*bytes*/) {
        return !name.starts_with(kStatePrefix) ||
               name.substr(kStatePrefix.size()).starts_with(kResizedEntry);
      });
  if (!query.key.empty()) {
    throw Error(fmt::format(
        "{}: is a safetensors file, which has no inner dicts. Expected an "
        "empty LoadWeightsOptions::key, found \"{}\"",
        path.string(), query.key));
  }

  SavedWeights saved{.tensors = file.tensors, .others = {}};
  saved.tensors.insert("", read_base_weights(path, file.metadata));
  for (const auto& [key, value] : file.metadata) {
    if (key.starts_with(fmt::format("{}{}/", kStatePrefix, kResizedEntry))) {
      saved.tensors.set_integer(key, 1);
    }
  }
  return saved;
}

/// The names of the tensors in each shard, by the shard's file name.
std::map<std::string, Names> read_shard_index(const fs::path& path) {
  constexpr uint64_t kLargestIndex = 100'000'000;
  std::map<std::string, Names> shards;
  try {
    const auto index = nlohmann::json::parse(read_text(path, kLargestIndex));
    for (const auto& [name, shard] :
         index.at("weight_map").get_ref<const nlohmann::json::object_t&>()) {
      shards[shard.get<std::string>()].push_back(name);
    }
  } catch (const nlohmann::json::exception& error) {
    throw Error(fmt::format(
        "{}: is not the index of a sharded model: {:.200}. Expected a "
        "\"weight_map\" that gives a file name for each tensor",
        path.string(), error.what()));
  }
  return shards;
}

/// Only the name is checked, and links are followed. Hugging Face's cache links
/// every shard to a file in another folder.
void check_shard(const fs::path& index, const fs::path& shard) {
  if (shard.is_absolute() || std::ranges::count(shard, fs::path("..")) > 0) {
    throw Error(fmt::format(
        "{}: names the shard \"{}\", expected a file inside the index's folder",
        index.string(), abridged(shard.string())));
  }
  std::error_code unreadable;
  if (!fs::is_regular_file(index.parent_path() / shard, unreadable)) {
    throw Error(fmt::format("{}: its shard \"{}\" is missing", index.string(),
                            abridged(shard.string())));
  }
}

SavedWeights read_shards(const fs::path& index, const WeightsQuery& query) {
  const auto shards = read_shard_index(index);
  for (const auto& shard : shards) {
    check_shard(index, shard.first);
  }

  SavedWeights all;
  for (const auto& [file, names] : shards) {
    const SavedWeights shard =
        read_single_file(index.parent_path() / file, query);
    for (const auto& name : names) {
      if (shard.tensors.contains(name)) {
        all.tensors.set(name, shard.tensors.tensor(name));
      } else if (shard.others.contains(name)) {
        all.others[name] = shard.others.at(name);
      } else {
        throw Error(fmt::format("{}: lists \"{}\" in \"{}\", which lacks it",
                                index.string(), abridged(name),
                                abridged(file)));
      }
    }
  }
  return all;
}

}  // namespace

SavedWeights read_weights_file(const fs::path& path,
                               const WeightsQuery& query) {
  return path.extension() == ".json" ? read_shards(path, query)
                                     : read_single_file(path, query);
}

}  // namespace levin::detail
