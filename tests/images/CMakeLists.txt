if(TARGET levin::images)
  levin_add_tests(images)
  target_link_libraries(test_images PRIVATE levin::images)
endif()
