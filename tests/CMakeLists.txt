find_package(Catch2 3 REQUIRED)
find_package(ZLIB REQUIRED)

# Tests spend their time inside LibTorch, so optimising them only slows the build.
set(test_options -O0)

add_library(test_support OBJECT support/files.cpp support/process.cpp)
target_compile_options(test_support PRIVATE ${test_options})
target_link_libraries(test_support PUBLIC levin::levin Catch2::Catch2WithMain)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
set_target_properties(test_support PROPERTIES UNITY_BUILD ON)

file(CONFIGURE OUTPUT heavy_headers.cpp CONTENT "")
add_library(test_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/heavy_headers.cpp)
target_compile_options(test_headers PRIVATE ${test_options})
target_link_libraries(test_headers PRIVATE torch Catch2::Catch2)
target_precompile_headers(test_headers PRIVATE <torch/torch.h> <catch2/catch_test_macros.hpp>)

# levin_add_test_program(<name> <source>...)
function(levin_add_test_program name)
  add_executable(${name} ${ARGN})
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE levin::levin)
  target_precompile_headers(${name} REUSE_FROM test_headers)
  target_compile_definitions(${name} PRIVATE
    SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()

# levin_add_tests(<folder>)
#
# One program from the *_test.cpp files under the folder, and a CTest test for each.
function(levin_add_tests folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*_test.cpp)
  levin_add_test_program(test_${folder} ${sources})
  target_link_libraries(test_${folder} PRIVATE test_support)
  set_target_properties(test_${folder} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  add_dependencies(test_${folder} levin_installed)

  foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR}/tests OUTPUT_VARIABLE test)
    cmake_path(REMOVE_EXTENSION test)
    add_test(NAME ${test} COMMAND test_${folder} --filenames-as-tags "[#${name}]")
    # Tests run side by side, so idle OpenMP threads must not spin.
    set_tests_properties(${test} PROPERTIES
      TIMEOUT 900 ENVIRONMENT "OMP_WAIT_POLICY=passive;LEVIN_PLUGIN_PATH=")
  endforeach()
endfunction()

# Folders with programs or plugins of their own have a CMakeLists.txt.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file IN LISTS folders)
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
