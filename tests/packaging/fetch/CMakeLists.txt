# A user's project that fetches Levin. LEVIN_URL is a git URL.
cmake_minimum_required(VERSION 3.25)
project(fetches_levin LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(levin GIT_REPOSITORY ${LEVIN_URL} GIT_TAG main)
FetchContent_MakeAvailable(levin)

add_subdirectory(custom_regularizer)
