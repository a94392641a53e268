# Defines fmt::fmt.
#
# A pip wheel and the official zip carry fmt's headers without its library.
# Those headers hide the system's, and may not suit the system's library. So
# there Levin uses them alone.
if(EXISTS ${TORCH_INSTALL_PREFIX}/include/fmt/format.h
   AND NOT EXISTS ${TORCH_INSTALL_PREFIX}/lib/cmake/fmt
   AND NOT TARGET fmt::fmt)
  add_library(fmt::fmt INTERFACE IMPORTED)
  target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
else()
  find_package(fmt REQUIRED)
endif()
