levin_add_tests(optim)

add_dependencies(test_optim distributed_worker)
