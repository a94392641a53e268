#include <algorithm>
#include <utility>

#include <c10/core/GradMode.h>

#include <levin/compile/batch_form.h>
#include <levin/compile/geometry.h>
#include <levin/core/error.h>

namespace levin::detail::compile {
namespace {

int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

}  // namespace

std::string form_of(const Batch& batch, bool counts_real_rows) {
  std::string form;
  form.reserve(256);
  const auto put = [&](auto number) {
    const auto wide = static_cast<int64_t>(number);
    form.append(reinterpret_cast<const char*>(&wide), sizeof wide);
  };

  put(batch.size());
  for (const auto& [name, field] : batch.fields()) {
    put(name.size());
    form += name;
    put(field.scalar_type());
    put(field.key_set().raw_repr());
    put(static_cast<uint8_t>(field.get_device()));
    put(field.requires_grad());
    if (is_plain(field)) {
      put(field.dim());
      for (int64_t i = 0; i < field.dim(); ++i) {
        put(field.size(i));
        put(field.stride(i));
      }
    }
    if (const Extent* extent = batch.extent(name)) {
      put(counts_real_rows ? extent->real : 0);
      put(extent->dimension);
      form += extent->level;
    }
  }
  return form;
}

FieldMemory::FieldMemory(const Batch& batch) {
  for (const auto& [name, field] : batch.fields()) {
    if (is_plain(field)) {
      storages_.push_back(field.storage().unsafeGetStorageImpl());
    }
  }
}

bool FieldMemory::includes(const c10::StorageImpl* storage) const {
  return std::ranges::count(storages_, storage) > 0;
}

void FieldMemory::check_write(const at::Tensor& target) const {
  if (includes(target.storage().unsafeGetStorageImpl())) {
    throw Error(
        "trainer.compile: the step writes to a tensor that shares its memory "
        "with a field of the batch. Put a clone() into the batch, or set "
        "compile to false");
  }
}

FieldCopies::FieldCopies(Batch& batch, bool copies_all) {
  for (const auto& [name, field] : batch.fields()) {
    if (!is_plain(field) || field.requires_grad()) {
      continue;
    }
    if (copies_all || field.storage_offset() != 0 || field.is_conj() ||
        field.is_neg() || !field.is_non_overlapping_and_dense()) {
      const at::Tensor copy = field.clone();
      copies_.push_back(
          {.original = field, .copy = copy, .version = version_of(copy)});
      batch.set(name, copies_.back().copy);
    }
  }
}

void FieldCopies::write_back() {
  const c10::NoGradGuard no_grad;
  for (const auto& [original, copy, version] : std::exchange(copies_, {})) {
    if (version_of(copy) != version && copy.sizes() == original.sizes()) {
      original.copy_(copy);
    }
  }
}

}  // namespace levin::detail::compile
