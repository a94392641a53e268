# levin_add_example(<name> [<plugin>...])
#
# The plugins are built with it, but never linked: its config loads them.
function(levin_add_example name)
  add_executable(${name} ${name}/main.cpp)
  target_link_libraries(${name} PRIVATE levin::levin)
  target_compile_definitions(${name} PRIVATE DIGITS_CSV="${CMAKE_CURRENT_SOURCE_DIR}/data/digits.csv")
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${name})
  foreach(plugin IN LISTS ARGN)
    add_dependencies(${name} levin_${plugin})
  endforeach()
endfunction()

levin_add_example(fashion_mnist gradient_penalty global_average_loss accuracy)
levin_add_example(gan adversarial gradient_penalty)
levin_add_example(graph accuracy)
levin_add_example(hetero_graph accuracy)
levin_add_example(own_loop entropy)

add_subdirectory(custom_regularizer)
add_dependencies(custom_regularizer levin_accuracy)
