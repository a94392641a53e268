levin_add_tests(train)
