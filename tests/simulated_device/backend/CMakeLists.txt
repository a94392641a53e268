file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(simulated_device SHARED ${sources})
target_link_libraries(simulated_device PUBLIC torch)
target_include_directories(simulated_device PUBLIC ${PROJECT_SOURCE_DIR}/tests)
target_precompile_headers(simulated_device REUSE_FROM levin_light_headers)
set_target_properties(simulated_device PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

# It alone needs the whole of ATen.
set_source_files_properties(autocast.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
