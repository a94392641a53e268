// The data "arrays": NumPy and safetensors files, in memory or on disk.
#include <algorithm>

#include <fmt/format.h>

#include <levin/core/error.h>
#include <levin/data/readers.h>
#include <levin/data/sharded_loader.h>
#include <levin/support/file.h>

#include "named_data.h"

namespace levin::tool {
namespace {

/// A split is a pattern, a list of patterns, or an object with either of those
/// for each field.
std::vector<Shards> shards_in(const Options& files,
                              const std::string& field = "") {
  std::vector<Shards> shards;
  const auto add = [&](const Options& part, const std::string& name) {
    std::ranges::move(shards_in(part, name), std::back_inserter(shards));
  };

  if (files.type() == Options::Type::kObject && field.empty()) {
    for (const std::string& name : files.keys()) {
      add(files[name], name);
    }
  } else if (files.type() == Options::Type::kList) {
    for (const Options& item : files.items()) {
      add(item, field);
    }
  } else {
    const auto pattern = files.as<std::filesystem::path>();
    if (detail::paths_matching(pattern).empty()) {
      files.fail(fmt::format("there is no file \"{}\"", pattern.string()));
    }
    shards.push_back({.pattern = pattern, .field = field});
  }

  if (shards.empty()) {
    files.fail("is empty, expected at least one file");
  }
  return shards;
}

/// Whether no field is spread over files. A pattern that matches a single file
/// today may match more tomorrow, so it never counts as one.
bool is_one_file_for_each_field(const std::vector<Shards>& shards) {
  return std::ranges::all_of(shards, [&](const Shards& set) {
    return std::filesystem::exists(set.pattern) &&
           (set.field.empty()
                ? shards.size() == 1
                : std::ranges::count(shards, set.field, &Shards::field) == 1);
  });
}

Batch fields_of(const Shards& file, bool maps) {
  const std::filesystem::path& path = file.pattern;
  if (path.extension() == ".npy" && !file.field.empty()) {
    return {{file.field, maps ? map_npy(path) : read_npy(path)}};
  }

  Batch all;
  if (path.extension() == ".safetensors") {
    all = maps ? map_safetensors(path) : read_safetensors(path);
  } else if (path.extension() == ".npz" && !maps) {
    all = read_npz(path);
  } else if (path.extension() == ".npz") {
    throw Error(
        path.string() +
        R"(: an .npz file cannot be mapped. In place of "mmap", set "shuffle_buffer_mb" to read it in parts)");
  } else {
    throw Error(
        path.string() +
        R"(: expected a .npz or .safetensors file for the data "arrays", a pattern such as "folder/*.npz", or an .npy file for each field, as in {"x": "x.npy", "y": "y.npy"})");
  }

  if (!file.field.empty() && !all.contains(file.field)) {
    throw Error(
        fmt::format("{}: has no array \"{}\"", path.string(), file.field));
  }
  return file.field.empty() ? all : Batch{{file.field, all[file.field]}};
}

class ArrayReader {
 public:
  explicit ArrayReader(const Options& options)
      : balances_(options.get("balance_classes", false)),
        maps_(options.get("mmap", false)),
        buffer_mb_(options.find<double>("shuffle_buffer_mb", Range::above(0))) {
    for (const char* split : kSplitKeys) {
      if (options[split].has_value()) {
        shards_in(options[split]);
      }
    }
    if (balances_ && options["train"].has_value() &&
        is_sharded(shards_in(options["train"]))) {
      options["balance_classes"].fail(
          R"(draws samples at random, which data in shards does not allow. Use one file for each field with "mmap", or give the loss a "weight")");
    }
  }

  std::unique_ptr<Loader> operator()(const Options& files,
                                     const LoaderOptions& batching,
                                     Split split) const {
    const std::vector<Shards> shards = shards_in(files);
    if (is_sharded(shards)) {
      ShardedLoaderOptions options{.batch_size = batching.batch_size,
                                   .shuffle = batching.shuffle,
                                   .drop_last = batching.drop_last};
      options.shuffle_buffer_mb =
          buffer_mb_.value_or(options.shuffle_buffer_mb);
      return std::make_unique<ShardedLoader>(shards, options);
    }

    Batch fields;
    for (const Shards& file : shards) {
      const Batch more = fields_of(file, maps_);
      for (const auto& [name, field] : more.fields()) {
        fields.set(name, field);
      }
    }
    return loader_of_fields(fields, shards.front().pattern, batching,
                            balances_ && split == Split::kTraining);
  }

 private:
  bool is_sharded(const std::vector<Shards>& shards) const {
    return buffer_mb_ || !is_one_file_for_each_field(shards);
  }

  bool balances_;
  bool maps_;
  std::optional<double> buffer_mb_;
};

}  // namespace

SplitReader array_reader(const Options& options) {
  return ArrayReader(options);
}

}  // namespace levin::tool
