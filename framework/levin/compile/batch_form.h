// How a batch enters a compiled step.
#pragma once

#include <string>
#include <vector>

#include <levin/core/batch.h>

namespace levin::detail::compile {

/// Equal for batches that differ in nothing but the values of their fields and,
/// unless `counts_real_rows` is true, in how many of their rows are padding.
std::string form_of(const Batch& batch, bool counts_real_rows);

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
  };

  std::vector<Copy> copies_;
};

}  // namespace levin::detail::compile
