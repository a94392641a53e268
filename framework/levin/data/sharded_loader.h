#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <levin/core/api.h>
#include <levin/data/loader.h>

namespace levin {

/// Files whose rows follow each other: .safetensors, .npy, or .npz from
/// numpy.savez.
struct Shards {
  /// A path, which may have the shell's wildcards. The files are taken in the
  /// order of their names, with "part-9" before "part-10".
  std::filesystem::path pattern;

  /// The field that the array of an .npy file goes into. For the other kinds,
  /// each array is a field under its own name, and this picks a single one.
  std::string field{};
};

struct ShardedLoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;

  /// How many MiB a shuffle reads at once, over all ranks. The loader holds two
  /// such buffers. A larger one makes for longer reads.
  double shuffle_buffer_mb = 128;
};

/// Batches from files that need not fit into memory. A thread reads ahead in
/// long runs, and each rank reads only its own samples.
class LEVIN_API ShardedLoader : public Loader {
 public:
  /// It reads only the files' headers.
  explicit ShardedLoader(const std::vector<Shards>& shards,
                         ShardedLoaderOptions options = {});

  NextBatch open(const Pass& pass) const override;
  std::optional<int64_t> size() const override;
  std::optional<int64_t> batch_size() const override;
  std::string describe_order() const override;

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

}  // namespace levin
