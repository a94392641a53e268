cmake_minimum_required(VERSION 3.25)
project(my_plugin LANGUAGES CXX)

find_package(levin REQUIRED)
levin_add_plugin(my_plugin my_plugin.cpp)
