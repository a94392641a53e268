include(CMakeFindDependencyMacro)
find_dependency(Torch)

include("${CMAKE_CURRENT_LIST_DIR}/levinTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/levin_add_plugin.cmake")
