// Shows whether code has taken a pointer to a storage's memory, as data_ptr()
// and accessor() do. What it did there is no operation, and cannot be recorded.
#pragma once

#include <string_view>

#include <c10/core/Storage.h>

namespace levin::detail::compile {

/// Returns false if this storage cannot have a tripwire.
bool set_tripwire(const c10::Storage& storage);

/// Removes a tripwire, and returns whether it had been tripped.
bool remove_tripwire(const c10::Storage& storage);

constexpr std::string_view kRawAccess =
    "reaches a tensor's memory through data_ptr() or accessor()";

/// A tripwire misses const_data_ptr(). While a storage is sealed, any access
/// throws an error that has kRawAccess in its text. On an older LibTorch, which
/// could not lift the seal again, this does nothing.
void set_sealed(const c10::Storage& storage, bool is_sealed);

}  // namespace levin::detail::compile
