levin_add_tests(compile)
