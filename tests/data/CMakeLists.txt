levin_add_tests(data)
