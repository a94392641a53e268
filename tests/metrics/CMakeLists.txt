string(APPEND also_simulated "|metrics/")
levin_add_tests(metrics)
