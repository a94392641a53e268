// Shows whether code has taken a pointer to a storage's memory, as data_ptr()
// and accessor() do. What it did there is no operation, and cannot be recorded.
#pragma once

#include <c10/core/Storage.h>

namespace levin::detail::compile {

/// Returns false if this storage cannot have a tripwire.
bool set_tripwire(const c10::Storage& storage);

/// Removes a tripwire, and returns whether it had been tripped.
bool remove_tripwire(const c10::Storage& storage);

}  // namespace levin::detail::compile
