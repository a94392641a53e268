levin_add_tests(io)
