levin_add_tests(plugins)
add_dependencies(test_plugins plugin_fixtures gan)
