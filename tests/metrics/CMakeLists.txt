levin_add_tests(metrics)
