levin_add_tests(config)
