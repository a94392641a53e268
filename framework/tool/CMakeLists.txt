# The files that `levin new` writes are compiled into the tool.
set(templates "")
foreach(name CMakeLists.txt README.md callback.cpp logger.cpp loss.cpp metric.cpp optimizer.cpp
             regularizer.cpp scheduler.cpp)
  set(path ${PROJECT_SOURCE_DIR}/plugins/template/${name})
  file(READ ${path} contents)
  string(APPEND templates "{\"${name}\", R\"template(${contents})template\"},\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
endforeach()
file(CONFIGURE OUTPUT templates.inc CONTENT "@templates@" @ONLY)

add_executable(levin_tool
  array_reader.cpp check.cpp check_logger.cpp check_optimizer.cpp check_scheduler.cpp check_value.cpp
  data_readers.cpp exported_task.cpp fit.cpp forbid_sockets.cpp inspect.cpp main.cpp
  named_data.cpp new.cpp plot.cpp plugin_call.cpp plugins.cpp run.cpp)
# The tool spends its time inside the library, so optimising it only slows the build.
target_compile_options(levin_tool PRIVATE -O0)
target_include_directories(levin_tool PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(levin_tool PRIVATE
  levin::levin CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
if(TARGET levin::images)
  target_link_libraries(levin_tool PRIVATE levin::images)
  target_compile_definitions(levin_tool PRIVATE LEVIN_HAS_IMAGES)
endif()
set_target_properties(levin_tool PROPERTIES
  OUTPUT_NAME levin
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin
  INSTALL_RPATH "$ORIGIN/../lib")
if(LEVIN_JOIN_SOURCES)
  set_target_properties(levin_tool PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()
target_compile_definitions(levin_tool PRIVATE LEVIN_VERSION="${PROJECT_VERSION}")

install(TARGETS levin_tool RUNTIME DESTINATION bin)
add_dependencies(levin_installed levin_tool)
