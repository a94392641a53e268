levin_add_tests(fuzz)

# Only the fuzz preset can link this. Elsewhere it is here for the linter.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cpp)
target_link_libraries(fuzzer PRIVATE levin::levin)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_compile_options(fuzzer PRIVATE -fvisibility=default)
