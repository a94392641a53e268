levin_add_tests(callbacks)
