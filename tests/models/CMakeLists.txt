levin_add_tests(models)

# tests/peers/exported_models runs it.
levin_add_test_program(exported_side exported_side.cpp)
