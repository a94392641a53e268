// The zip file that torch.save writes. It holds a pickle, and a record for each
// storage that the pickle's tensors refer to.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include <caffe2/serialize/inline_container.h>

#include <levin/core/tensor.h>
#include <levin/io/pickle.h>

namespace levin::detail {

/// Whether the value is a tensor of any kind, which TorchArchive may or may not
/// be able to rebuild.
bool is_pickled_tensor(const PyValue& value);

class TorchArchive {
 public:
  explicit TorchArchive(const std::filesystem::path& path);

  bool has_record(const std::string& name) { return zip_.hasRecord(name); }
  std::string text(const std::string& name);

  /// Does what the functions in torch._utils would do, and reads only the
  /// storages that this tensor needs. The result is undefined if the value is
  /// not a dense or sparse tensor of a known type.
  at::Tensor tensor(const PyValue& value);

  /// The elements of the record "data/<key>", which is read once.
  at::Tensor storage(const std::string& key, at::ScalarType type);

  std::vector<std::string> record_names() { return zip_.getAllRecords(); }

 private:
  at::Tensor record(const std::string& name);
  at::Tensor dense_tensor(const PyValue& call);
  at::Tensor sparse_tensor(const PyValue& arguments);

  caffe2::serialize::PyTorchStreamReader zip_;
  uint64_t bytes_left_;
  bool is_big_endian_ = false;
  std::map<std::string, at::Tensor> storages_;
};

}  // namespace levin::detail
