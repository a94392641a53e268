# These tests need a real GPU, and skip themselves without one.
if(TARGET torch_cuda)
  levin_add_tests(gpu)
  get_directory_property(tests TESTS)
  set_tests_properties(${tests} PROPERTIES SKIP_RETURN_CODE 4)
endif()
