# How Levin's own targets are built. None of this reaches a user's targets.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

add_compile_options(-Wall -Wextra $<$<BOOL:${LEVIN_WERROR}>:-Werror>)

# The build tree has the layout of an installation, so the library finds its
# plugins in the same way in both.
set(LEVIN_PLUGIN_DIR lib/levin/plugins)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# Everything that `cmake --install` needs.
add_custom_target(levin_installed)

# levin_add_shipped_plugin(<name> <source>...)
#
# A third party's levin_add_plugin, and a place in the installation.
function(levin_add_shipped_plugin name)
  set(target levin_${name})
  levin_add_plugin(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${levin_BINARY_DIR}/${LEVIN_PLUGIN_DIR}
    INSTALL_RPATH "$ORIGIN/../..")
  target_precompile_headers(${target} REUSE_FROM levin_light_headers)
  install(TARGETS ${target} LIBRARY DESTINATION ${LEVIN_PLUGIN_DIR})
  add_dependencies(levin_installed ${target})
endfunction()

# levin_add_plugin_header(<header>)
#
# Publishes a plugin's interface for direct calls as <levin/plugins/...>.
function(levin_add_plugin_header header)
  cmake_path(GET header FILENAME name)
  configure_file(${header} ${levin_BINARY_DIR}/include/levin/plugins/${name} COPYONLY)
  install(FILES ${header} DESTINATION include/levin/plugins)
endfunction()

# Installs the headers in levin/ and those that they include. The rest are the
# framework's own, and no user can come to depend on them.
function(levin_install_public_headers)
  file(GLOB waiting RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} levin/*.h)
  set(installed "")
  while(waiting)
    list(POP_FRONT waiting header)
    if(header IN_LIST installed)
      continue()
    endif()
    list(APPEND installed ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION include/${folder})

    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
    file(STRINGS ${header} includes REGEX "^#include <levin/")
    list(TRANSFORM includes REPLACE "^#include <(.*)>.*$" "\\1")
    list(APPEND waiting ${includes})
  endwhile()
endfunction()
