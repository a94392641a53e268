# The shipped plugins are built with an example, so that its config can name any
# of them. They are never linked.
function(levin_add_example name)
  add_executable(${name} ${name}/main.cpp)
  target_link_libraries(${name} PRIVATE levin::levin)
  target_compile_definitions(${name} PRIVATE DIGITS_CSV="${CMAKE_CURRENT_SOURCE_DIR}/data/digits.csv")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${name})
  add_dependencies(${name} levin_installed)
endfunction()

levin_add_example(fashion_mnist)
levin_add_example(gan)
levin_add_example(gaussians)
levin_add_example(graph)
levin_add_example(hetero_graph)
levin_add_example(own_loop)
levin_add_example(pinn)

add_subdirectory(custom_regularizer)
add_dependencies(custom_regularizer levin_installed)
