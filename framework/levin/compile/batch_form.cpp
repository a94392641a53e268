#include <utility>

#include <c10/core/GradMode.h>

#include <levin/compile/batch_form.h>
#include <levin/compile/geometry.h>

namespace levin::detail::compile {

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
    put(field.get_device());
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

FieldCopies::FieldCopies(Batch& batch, bool copies_all) {
  for (const auto& [name, field] : batch.fields()) {
    if (!is_plain(field) || field.requires_grad()) {
      continue;
    }
    if (copies_all || field.storage_offset() != 0 || field.is_conj() ||
        field.is_neg() || !field.is_non_overlapping_and_dense()) {
      copies_.push_back({.original = field, .copy = field.clone()});
      batch.set(name, copies_.back().copy);
    }
  }
}

void FieldCopies::write_back() {
  const c10::NoGradGuard no_grad;
  for (const auto& [original, copy] : std::exchange(copies_, {})) {
    if (copy._version() != 0 && copy.sizes() == original.sizes()) {
      original.copy_(copy);
    }
  }
}

}  // namespace levin::detail::compile
