find_package(Boost 1.74 CONFIG QUIET)
if(NOT TARGET Boost::headers)
  # Boost.DLL is header-only, and packages of just the headers have no config.
  find_path(BOOST_HEADERS boost/dll/runtime_symbol_info.hpp REQUIRED)
  add_library(Boost::headers INTERFACE IMPORTED)
  target_include_directories(Boost::headers INTERFACE ${BOOST_HEADERS})
endif()
find_package(CLI11 REQUIRED)
find_package(hwy 1.1 CONFIG REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(PNG 1.6 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(OpenMP)
include(cmake/find_fmt.cmake)

# Tensors and the standard library, precompiled once for the framework and the
# shipped plugins. A file that uses it starts in a third of the time.
file(CONFIGURE OUTPUT light_headers.cpp CONTENT "")
add_library(levin_light_headers OBJECT ${CMAKE_CURRENT_BINARY_DIR}/light_headers.cpp)
target_link_libraries(levin_light_headers PRIVATE torch)
target_precompile_headers(levin_light_headers PRIVATE
  <ATen/ops/empty.h> <algorithm> <filesystem> <functional> <map> <set> <span>)
set_target_properties(levin_light_headers PROPERTIES POSITION_INDEPENDENT_CODE ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS levin/*.cpp)
file(GLOB cold_sources CONFIGURE_DEPENDS
  levin/app/cli.cpp levin/config/*.cpp levin/io/line_chart.cpp levin/io/pt2_archive.cpp levin/loader/*.cpp
  levin/models/onnx/*.cpp levin/models/pt2/*_reader.cpp
  levin/models/pt2/modes.cpp levin/models/pt2/operands.cpp levin/models/pt2/tree_spec.cpp)
list(REMOVE_ITEM sources ${cold_sources})
add_library(levin SHARED ${sources})
add_library(levin::levin ALIAS levin)
target_compile_features(levin PUBLIC cxx_std_20)
target_include_directories(levin PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>
  $<INSTALL_INTERFACE:include>)
target_link_libraries(levin
  PUBLIC torch
  PRIVATE Boost::headers CLI11::CLI11 fmt::fmt hwy::hwy nlohmann_json::nlohmann_json
          PNG::PNG Threads::Threads ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_compile_options(levin PRIVATE -idirafter${CMAKE_CURRENT_SOURCE_DIR}/gloo_stand_ins)
target_precompile_headers(levin REUSE_FROM levin_light_headers)
set_target_properties(levin PROPERTIES
  SOVERSION 1 # the major number of the plugin interface
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# This code runs once in a program's life, so optimising it only slows the build.
add_library(levin_cold OBJECT ${cold_sources})
target_compile_options(levin_cold PRIVATE -O0)
target_include_directories(levin_cold PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(levin_cold PRIVATE BOOST_DLL_USE_STD_FS)
target_link_libraries(levin_cold PRIVATE torch Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
set_target_properties(levin_cold PROPERTIES POSITION_INDEPENDENT_CODE ON)
if(LEVIN_JOIN_SOURCES)
  set_target_properties(levin_cold PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 24)
endif()
# Linked last, so that the optimised copy of each inline function is the one kept.
target_link_libraries(levin PRIVATE $<BUILD_INTERFACE:$<TARGET_OBJECTS:levin_cold>>)

# Clang leaves a sanitizer's runtime for the program to link.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_link_options(levin PRIVATE LINKER:--no-undefined)
endif()

# oneDNN is opened at run time. This is where to look if the loader does not find it.
find_library(LEVIN_ONEDNN libdnnl.so.3)
if(NOT LEVIN_ONEDNN)
  message(STATUS "Levin: oneDNN was not found, so matrix products may use LibTorch's kernels")
endif()
set_source_files_properties(levin/runtime/onednn.cpp PROPERTIES
  COMPILE_DEFINITIONS LEVIN_ONEDNN_PATH="${LEVIN_ONEDNN}" SKIP_PRECOMPILE_HEADERS ON)

# CUDA graphs and NCCL are the two things that need CUDA's own headers. The
# nccl.h that suits LibTorch lies beside a pip wheel, or in a conda environment.
if(TARGET torch_cuda)
  set_source_files_properties(levin/runtime/device_graph.cpp PROPERTIES
    COMPILE_DEFINITIONS LEVIN_HAS_CUDA)
  find_path(LEVIN_NCCL_HEADERS nccl.h NO_DEFAULT_PATH
    PATHS ${TORCH_INSTALL_PREFIX}/../nvidia/nccl/include ${TORCH_INSTALL_PREFIX}/include)
  get_target_property(torch_definitions torch_cuda INTERFACE_COMPILE_DEFINITIONS)
  if(LEVIN_NCCL_HEADERS AND USE_C10D_NCCL IN_LIST torch_definitions)
    target_include_directories(levin SYSTEM BEFORE PRIVATE ${LEVIN_NCCL_HEADERS})
    target_compile_definitions(levin PRIVATE LEVIN_HAS_NCCL)
  else()
    message(WARNING "Levin: without LibTorch's nccl.h, GPUs talk over Gloo. Set LEVIN_NCCL_HEADERS to its folder.")
  endif()
endif()

# Only one file uses OpenMP, and the flag would not suit the
# precompiled header.
if(OpenMP_CXX_FOUND)
  set_source_files_properties(levin/support/threads.cpp PROPERTIES
    COMPILE_FLAGS "${OpenMP_CXX_FLAGS}" SKIP_PRECOMPILE_HEADERS ON)
  target_link_libraries(levin PRIVATE ${OpenMP_CXX_LIBRARIES})
endif()

# Without NDEBUG, RecordFunction::inputs() would check a member that a release
# build of LibTorch does not have.
set_source_files_properties(levin/models/recompute/outside_state.cpp PROPERTIES
  COMPILE_DEFINITIONS NDEBUG SKIP_PRECOMPILE_HEADERS ON)

# These loops are written for the compiler's vectoriser, which -O2 barely runs.
file(GLOB loops CONFIGURE_DEPENDS levin/runtime/loops/*.cpp)
set_source_files_properties(${loops} PROPERTIES COMPILE_FLAGS -O3 SKIP_PRECOMPILE_HEADERS ON)

# Every translation unit instantiates LibTorch's templates again, so each folder
# is compiled as one. That makes a first build three times as fast.
if(LEVIN_JOIN_SOURCES AND NOT CMAKE_UNITY_BUILD)
  set_target_properties(levin PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS sources)
    cmake_path(RELATIVE_PATH source OUTPUT_VARIABLE path)
    string(REGEX REPLACE "^levin/([a-z]+)/.*" "\\1" group ${path})
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()

  # These subfolders have heavy includes of their own.
  foreach(folder distributed/c10d runtime/kernels)
    file(GLOB members levin/${folder}/*.cpp)
    cmake_path(GET folder FILENAME group)
    set_source_files_properties(${members} PROPERTIES UNITY_GROUP ${group})
  endforeach()

  # These few need the whole of ATen.
  file(GLOB module_sources levin/graph/nn/*.cpp levin/parity/*.cpp)
  set_source_files_properties(
    levin/support/autograd.cpp levin/support/modules.cpp levin/optim/torch_optimizer.cpp
    levin/models/exported.cpp levin/models/fine_tuning.cpp levin/models/torchscript.cpp
    levin/models/recompute/saved_tensor_hooks.cpp
    levin/distributed/one_row_batch_norms.cpp levin/distributed/sync_batch_norm.cpp
    levin/runtime/precision.cpp ${module_sources}
    PROPERTIES UNITY_GROUP aten)
endif()

add_dependencies(levin_installed levin)
add_subdirectory(images)
add_subdirectory(tool)

include(CMakePackageConfigHelpers)
configure_file(cmake/levinConfig.cmake.in levinConfig.cmake @ONLY)
write_basic_package_version_file(levinConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS levin EXPORT levinTargets LIBRARY DESTINATION lib)
levin_install_public_headers()
install(FILES levin.schema.json DESTINATION share/levin)
install(EXPORT levinTargets NAMESPACE levin:: DESTINATION lib/cmake/levin)
install(FILES
  cmake/levin_add_plugin.cmake
  cmake/mend_torch.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/levinConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/levinConfigVersion.cmake
  DESTINATION lib/cmake/levin)
