file(GLOB scenarios CONFIGURE_DEPENDS worker/*.cpp)
levin_add_test_program(distributed_worker ${scenarios})
set_target_properties(distributed_worker PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(distributed_worker PRIVATE
  -idirafter${PROJECT_SOURCE_DIR}/framework/gloo_stand_ins)
add_dependencies(distributed_worker levin_installed)

levin_add_tests(distributed)
add_dependencies(test_distributed distributed_worker)
