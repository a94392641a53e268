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

# The simulated accelerator follows this LibTorch's interface for back ends.
if(Torch_VERSION VERSION_GREATER_EQUAL 2.14)
  add_subdirectory(simulated_device/backend)
endif()

# Every test uses a GPU if the machine has one. These also run a second time,
# with the simulated accelerator preloaded.
set(also_simulated
  app/contract app/examples app/stepper own_loop/ callbacks/ compile/masks compile/same_bits compile/staleness
  distributed/accelerator
  graph/examples graph/loaders graph/masked_loss graph/padding graph/peer loggers/mlflow_test loggers/texts losses/ metrics/
  models/fine_tuning models/recompute models/training
  objective/
  optim/optimizers plugins/ runtime/device runtime/guest runtime/precision train/)
list(JOIN also_simulated "|" also_simulated)

# levin_add_test(<name> <program> <source's stem>)
function(levin_add_test name program stem)
  add_test(NAME ${name} COMMAND ${program} --filenames-as-tags "[#${stem}]")
  # Tests run side by side, so idle OpenMP threads must not spin.
  set_tests_properties(${name} PROPERTIES
    TIMEOUT 900 ENVIRONMENT "OMP_WAIT_POLICY=passive;LEVIN_PLUGIN_PATH=" SKIP_RETURN_CODE 4)

  if(name MATCHES "^simulated_device/")
    set_tests_properties(${name} PROPERTIES LABELS simulated_device)
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT
      LD_PRELOAD=$<TARGET_FILE:simulated_device> SIMULATED_DEVICES=2)
    # ASan would refuse to start behind a preloaded library.
    set_tests_properties(${name} PROPERTIES
      ENVIRONMENT_MODIFICATION ASAN_OPTIONS=path_list_append:verify_asan_link_order=0)
  elseif(name MATCHES "^frozen/")
    # They expect the CPU's random numbers, and are never edited.
    set_property(TEST ${name} APPEND PROPERTY ENVIRONMENT CUDA_VISIBLE_DEVICES=)
  endif()
endfunction()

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
    levin_add_test(${test} test_${folder} ${name})
    if(TARGET simulated_device AND test MATCHES "^(${also_simulated})")
      levin_add_test(simulated_device/${test} test_${folder} ${name})
    endif()
  endforeach()
endfunction()

# Folders with programs or plugins of their own have a CMakeLists.txt.
file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(file IN LISTS folders)
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
