levin_add_tests(runtime)
add_dependencies(test_runtime noisy_run)
