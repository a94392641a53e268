levin_add_tests(graph)
add_dependencies(test_graph graph hetero_graph)
