# What the losses share is compiled once, and linked into each of them.
add_library(levin_losses_common OBJECT target.cpp classes.cpp)
target_link_libraries(levin_losses_common PRIVATE levin::levin)
target_precompile_headers(levin_losses_common REUSE_FROM levin_light_headers)
set_target_properties(levin_losses_common PROPERTIES
  POSITION_INDEPENDENT_CODE ON UNITY_BUILD ${LEVIN_JOIN_SOURCES})

foreach(name binary_cross_entropy cross_entropy dice distillation focal huber l1_loss mse)
  levin_add_shipped_plugin(${name} ${name}.cpp $<TARGET_OBJECTS:levin_losses_common>)
endforeach()
