find_package(PNG REQUIRED)

levin_add_tests(io)
target_link_libraries(test_io PRIVATE PNG::PNG)
