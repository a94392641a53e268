levin_add_tests(loggers)
find_package(nlohmann_json 3.11 REQUIRED)
target_link_libraries(test_loggers PRIVATE nlohmann_json::nlohmann_json)

# The manual's logger, built as a user would build it.
levin_add_plugin(journal journal.cpp)
target_precompile_headers(journal REUSE_FROM levin_light_headers)
set_target_properties(journal PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fixtures/journal)

levin_add_test_program(logged_run logged_run.cpp)
add_dependencies(test_loggers journal logged_run)

if(NOT TARGET levin_mlflow)
  get_directory_property(tests TESTS)
  list(FILTER tests INCLUDE REGEX mlflow)
  set_tests_properties(${tests} PROPERTIES DISABLED ON)
endif()
