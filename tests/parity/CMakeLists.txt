levin_add_tests(parity)
