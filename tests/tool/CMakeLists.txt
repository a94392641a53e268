levin_add_tests(tool)

add_dependencies(test_tool plugin_fixtures custom_regularizer)

# One test builds projects of its own, with this build's tools.
target_compile_definitions(test_tool PRIVATE
  CMAKE="${CMAKE_COMMAND}" GENERATOR="${CMAKE_GENERATOR}"
  COMPILER="${CMAKE_CXX_COMPILER}")
