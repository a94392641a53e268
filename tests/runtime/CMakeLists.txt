levin_add_tests(runtime)
