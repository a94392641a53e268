levin_add_tests(losses)
