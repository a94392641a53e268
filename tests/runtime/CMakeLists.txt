levin_add_tests(runtime)
add_dependencies(test_runtime noisy_run)

find_package(hwy CONFIG REQUIRED)
target_link_libraries(test_runtime PRIVATE hwy::hwy)
