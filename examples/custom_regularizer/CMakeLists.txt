# A project of its own: a trainer, and a plugin that the trainer does not link.
cmake_minimum_required(VERSION 3.25)
project(custom_regularizer LANGUAGES CXX)

if(NOT TARGET levin::levin)
  find_package(levin REQUIRED)
endif()

levin_add_plugin(confidence confidence.cpp)

add_executable(custom_regularizer main.cpp)
target_link_libraries(custom_regularizer PRIVATE levin::levin)
add_dependencies(custom_regularizer confidence)
