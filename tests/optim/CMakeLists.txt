levin_add_tests(optim)
