#include <algorithm>
#include <charconv>
#include <set>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/core/tensors.h>
#include <levin/io/base_weights.h>
#include <levin/io/stored_array.h>
#include <levin/io/tensor_encoding.h>
#include <levin/support/text.h>
#include <levin/train/checkpoint/checkpoint_file.h>
#include <levin/train/log/run_folder.h>

namespace levin::detail {
namespace {

/// 0 if it is missing or not a number.
int64_t number_in(const Metadata& metadata, const char* key) {
  int64_t number = 0;
  if (const auto found = metadata.find(key); found != metadata.end()) {
    const std::string& text = found->second;
    std::from_chars(text.data(), text.data() + text.size(), number);
  }
  return number;
}

/// A file from a later Levin is not damaged, so it must not be passed over.
class TooNew : public Error {
  using Error::Error;
};

void collect_files(const fs::path& folder, std::set<fs::path>& into) {
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    const fs::path& path = entry.path();
    if (path.extension() == kCheckpointExtension) {
      into.insert(path);
    } else if (is_run_folder(path) || path.filename() == "checkpoints") {
      collect_files(path, into);
    }
  }
}

TensorFile with_optimizers_mapped(const fs::path& path) {
  constexpr uint64_t kWorthMapping = 64 << 10;
  const std::string prefix =
      fmt::format("{}{}/", kStatePrefix, kOptimizersEntry);
  TensorFile file = read_safetensors(
      path, EditedFile::kRefuse, [&](std::string_view name, uint64_t bytes) {
        return bytes < kWorthMapping || !name.starts_with(prefix);
      });
  for (const StoredArray& array : stored_in_safetensors(path)) {
    if (file.tensors.tensor(array.name).is_meta()) {
      file.tensors.set(array.name, map_array(array));
    }
  }
  return file;
}

}  // namespace

int64_t Checkpoint::saved_at() const {
  return number_in(metadata, kSavedAtKey);
}

StateDict weights_in(const StateDict& tensors) {
  StateDict weights;
  for (const auto& name : tensors.names()) {
    if (!name.starts_with(kStatePrefix)) {
      weights.set(name, tensors.tensor(name));
    }
  }
  return decode_tensors(weights);
}

void check_can_save(const StateDict& tensors) {
  const StateDict stored = encode_tensors(tensors);
  for (const auto& name : stored.names()) {
    const at::Tensor& tensor = stored.tensor(name);
    if (!fits_safetensors(tensor)) {
      throw Error(fmt::format(
          "a checkpoint cannot hold \"{}\", which is {} with the layout {}. "
          "Give it another type, or set trainer.enable_checkpointing to false",
          name, describe(tensor), c10::str(tensor.layout())));
    }
  }
}

Checkpoint read_checkpoint(const fs::path& path, const TensorFilter& is_wanted,
                           bool maps_optimizers) {
  // This comes first: a later format may have other types, or another checksum.
  const int64_t format = number_in(read_safetensors_metadata(path), kFormatKey);
  if (format > kCheckpointFormat) {
    throw TooNew(fmt::format(
        "{}: has checkpoint format {}, but this Levin reads formats up to {}. "
        "Open it with a later Levin",
        path.string(), format, kCheckpointFormat));
  }

  const TensorFile file =
      maps_optimizers ? with_optimizers_mapped(path)
                      : read_safetensors(path, EditedFile::kRefuse, is_wanted);
  for (const char* key : {kFormatKey, kChecksumKey, kConfigKey, kSetupKey}) {
    if (!file.metadata.contains(key)) {
      throw Error(fmt::format(
          "{}: is not a Levin checkpoint: it has no \"{}\". Load plain weights "
          "with levin::load_weights",
          path.string(), key));
    }
  }
  // A caller that filters wants to see what this file holds.
  StateDict weights = weights_in(file.tensors);
  if (!is_wanted) {
    weights.insert("", read_base_weights(path, file.metadata));
  }
  return {.path = path,
          .metadata = file.metadata,
          .weights = weights,
          .state = decode_tensors(file.tensors.under(kStatePrefix))};
}

std::vector<fs::path> list_checkpoints(const std::vector<fs::path>& folders) {
  std::set<fs::path> files;
  for (const auto& folder : folders) {
    collect_files(folder, files);
  }

  // Among files with the same date, last.ckpt is the one to resume from, and
  // a folder with another name than version_N may be a copy of one.
  std::vector<std::tuple<int64_t, bool, bool, fs::path>> dated;
  for (const auto& path : files) {
    try {
      dated.emplace_back(
          number_in(read_safetensors_metadata(path), kSavedAtKey),
          version_of(path.parent_path().parent_path()).has_value(),
          path.filename() == kLastCheckpoint, path);
    } catch (const Error& error) {
      warn(fmt::format("skipped {}", error.what()));
    }
  }
  std::ranges::sort(dated, std::greater());

  std::vector<fs::path> paths;
  paths.reserve(dated.size());
  for (const auto& entry : dated) {
    paths.push_back(std::get<fs::path>(entry));
  }
  return paths;
}

std::optional<Checkpoint> read_newest_checkpoint(
    const std::vector<fs::path>& folders, bool maps_optimizers) {
  for (const auto& path : list_checkpoints(folders)) {
    try {
      return read_checkpoint(path, nullptr, maps_optimizers);
    } catch (const TooNew&) {
      throw;
    } catch (const BaseError&) {
      throw;
    } catch (const Error& error) {
      warn(fmt::format("skipped {}", error.what()));
    }
  }
  return std::nullopt;
}

}  // namespace levin::detail
