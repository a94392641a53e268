levin_add_tests(own_loop)
