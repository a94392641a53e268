levin_add_tests(core)
