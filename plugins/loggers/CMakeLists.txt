# CMake's own module is enough, and curl's package would look for much more.
set(CURL_NO_CURL_CMAKE ON)
find_package(CURL 7.87 QUIET)
if(NOT CURL_FOUND)
  message(NOTICE "Levin: libcurl 7.87 or later was not found, so the mlflow logger is left out")
  return()
endif()
find_package(nlohmann_json 3.11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS mlflow/*.cpp)
levin_add_shipped_plugin(mlflow ${sources})
target_link_libraries(levin_mlflow PRIVATE CURL::libcurl nlohmann_json::nlohmann_json)

# It mostly waits for the network, and every first build includes it. Without
# optimisation it compiles sooner, even though it cannot use the shared header.
target_compile_options(levin_mlflow PRIVATE -O0)
set_target_properties(levin_mlflow PROPERTIES
  DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
