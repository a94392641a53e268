cmake_minimum_required(VERSION 3.25)
project(levin VERSION 0.1.0 LANGUAGES CXX)

option(LEVIN_BUILD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(LEVIN_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(LEVIN_JOIN_SOURCES "Compile each framework folder as one file; OFF rebuilds less after an edit" ON)
option(LEVIN_WERROR "Treat compiler warnings as errors" OFF)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

find_package(Torch REQUIRED GLOBAL)

include(framework/cmake/mend_torch.cmake)
include(framework/cmake/levin_add_plugin.cmake)
include(framework/cmake/build_settings.cmake)

add_subdirectory(framework)
add_subdirectory(regularizers)
add_subdirectory(metrics)
add_subdirectory(plugins)

if(LEVIN_BUILD_EXAMPLES OR LEVIN_BUILD_TESTS)
  add_subdirectory(examples)
endif()
if(LEVIN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
