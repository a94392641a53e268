// How a batch enters a compiled step.
#pragma once

#include <string>
#include <vector>

#include <levin/core/batch.h>

namespace levin::detail::compile {

/// Equal for batches that differ in nothing but the values of their fields and,
/// unless `counts_real_rows` is true, in how many of their rows are padding.
std::string form_of(const Batch& batch, bool counts_real_rows);

/// Where the fields of a batch lie, before they are copied.
class FieldMemory {
 public:
  explicit FieldMemory(const Batch& batch);

  bool includes(const c10::StorageImpl* storage) const;

  /// Throws if the step is about to change a field through another tensor,
  /// which neither a copy of the field nor a fused loop would get right.
  void check_write(const at::Tensor& target) const;

 private:
  c10::SmallVector<const c10::StorageImpl*, 8> storages_;
};

/// Puts copies in the place of a batch's fields. A kernel may round differently
/// on memory that starts elsewhere, so every step gets its fields dense and at
/// the start of a storage, whether it is replayed or not.
class FieldCopies {
 public:
  FieldCopies(Batch& batch, bool copies_all);

  /// Passes on to the originals what the step has written to the copies, and
  /// lets go of both.
  void write_back();

 private:
  struct Copy {
    at::Tensor original;
    at::Tensor copy;
    int64_t version;
  };

  std::vector<Copy> copies_;
};

}  // namespace levin::detail::compile
