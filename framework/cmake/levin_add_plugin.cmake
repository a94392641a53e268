# levin_add_plugin(<name> <source>...)
#
# Builds <name>.so, which Levin loads when a config names one of its plugins.
function(levin_add_plugin name)
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE levin::levin)
  set_target_properties(${name} PROPERTIES
    PREFIX ""
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON
    CXX_SCAN_FOR_MODULES OFF)
endfunction()
