#include <c10/core/impl/COW.h>

#include <levin/compile/record/tripwire.h>

namespace levin::detail::compile {
namespace {

template <typename StorageImpl>
void set_sealed_if_possible(StorageImpl& impl, bool is_sealed) {
  if constexpr (requires { impl.clear_data_ptr_access_error_msg_(); }) {
    is_sealed ? impl.release_data_and_set_meta_custom_data_ptr_error_msg_(
                    std::string(kRawAccess))
              : impl.clear_data_ptr_access_error_msg_();
  }
}

}  // namespace

void set_sealed(const c10::Storage& storage, bool is_sealed) {
  set_sealed_if_possible(*storage.unsafeGetStorageImpl(), is_sealed);
}

#if __has_include(<c10/core/StorageMaterializer.h>)

// A storage calls its materializer on the first access, and then forgets it.
bool set_tripwire(const c10::Storage& storage) {
  c10::StorageImpl& impl = *storage.unsafeGetStorageImpl();
  if (impl.has_materializer()) {
    return false;
  }
  impl.set_materializer([](c10::StorageImpl* /*storage*/) {});
  return true;
}

bool remove_tripwire(const c10::Storage& storage) {
  c10::StorageImpl& impl = *storage.unsafeGetStorageImpl();
  const bool was_tripped = !impl.has_materializer();
  impl.clear_materializer();
  return was_tripped;
}

#else

// An older LibTorch has only copy-on-write, which also ends at the first
// access. The clone is dropped at once, so nothing is ever copied.
bool set_tripwire(const c10::Storage& storage) {
  return storage.nbytes() > 0 &&
         c10::impl::cow::lazy_clone_storage(*storage.unsafeGetStorageImpl());
}

bool remove_tripwire(const c10::Storage& storage) {
  const bool was_tripped = !c10::impl::cow::is_cow_data_ptr(storage.data_ptr());
  storage.mutable_data();
  return was_tripped;
}

#endif

}  // namespace levin::detail::compile
