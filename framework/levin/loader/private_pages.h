#pragma once

namespace levin::detail {

/// Gives a library that dlopen() has just loaded pages of its own.
///
/// Its code and data are mapped from its file, so a `cp` over that file would
/// change them under the running program. Loading a copy instead would break
/// $ORIGIN and debuggers. If the system forbids this, the library stays as it
/// is.
void detach_from_file(void* library);

}  // namespace levin::detail
