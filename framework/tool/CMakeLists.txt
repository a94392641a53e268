# The files that `levin new` writes are compiled into the tool.
set(templates "")
foreach(name CMakeLists.txt README.md callback.cpp loss.cpp metric.cpp regularizer.cpp)
  set(path ${PROJECT_SOURCE_DIR}/plugins/template/${name})
  file(READ ${path} contents)
  string(APPEND templates "{\"${name}\", R\"template(${contents})template\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
file(CONFIGURE OUTPUT templates.inc CONTENT "@templates@" @ONLY)

add_executable(levin_tool
  check.cpp inspect.cpp main.cpp new.cpp plot.cpp plugin_call.cpp plugins.cpp run.cpp)
target_include_directories(levin_tool PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(levin_tool PRIVATE
  levin::levin CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
set_target_properties(levin_tool PROPERTIES
  OUTPUT_NAME levin
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../lib")
if(LEVIN_JOIN_SOURCES)
  set_target_properties(levin_tool PROPERTIES UNITY_BUILD ON)
endif()
target_compile_definitions(levin_tool PRIVATE LEVIN_VERSION="${PROJECT_VERSION}")

install(TARGETS levin_tool RUNTIME DESTINATION bin)
add_dependencies(levin_installed levin_tool)
