#pragma once

#include <span>
#include <string>
#include <vector>

#include <levin/data/batch_sampler.h>
#include <levin/data/sharded_loader.h>
#include <levin/io/stored_array.h>

namespace levin::detail {

/// One field of a data set, whose rows are spread over files.
class ShardedField {
 public:
  explicit ShardedField(std::string name) : name_(std::move(name)) {}

  /// Throws unless its rows are like those of the arrays before it. It passes
  /// over an array without rows.
  void append(StoredArray array);

  const std::string& name() const { return name_; }
  int64_t rows() const { return shards_.empty() ? 0 : shards_.back().end; }
  int64_t row_bytes() const { return shards_.front().array.row_bytes(); }
  const fs::path& first_file() const { return shards_.front().array.path; }

  /// Of its files' names in their order, without the folders.
  std::string checksum_of_names() const;

  /// Room for rows, with `lengths` as its first dimensions.
  at::Tensor allocate(std::vector<int64_t> lengths) const;

  /// The rows of these runs, one after the other. Threads may call it at once.
  at::Tensor read(std::span<const Slice> runs) const;

 private:
  struct Shard {
    StoredArray array;
    int64_t end;  // the number of rows up to and with its own
    fs::file_time_type written;
  };

  std::string name_;
  std::vector<Shard> shards_;
};

/// Finds the files and reads their headers. All fields have as many rows.
std::vector<ShardedField> find_sharded_fields(const std::vector<Shards>& sets);

}  // namespace levin::detail
