levin_add_tests(app)

# Programs that the tests start.
levin_add_test_program(noisy_run noisy_run.cpp)
levin_add_test_program(contract_module contract/module.cpp)
levin_add_plugin(contract_confidence contract/confidence.cpp)
target_precompile_headers(contract_confidence REUSE_FROM levin_light_headers)
set_target_properties(contract_confidence PROPERTIES LIBRARY_OUTPUT_DIRECTORY my_plugins)

add_dependencies(test_app noisy_run contract_module contract_confidence fashion_mnist gaussians own_loop pinn)

add_library(manual_snippets OBJECT manual_snippets.cpp)
target_compile_options(manual_snippets PRIVATE -O0)
target_link_libraries(manual_snippets PRIVATE levin::levin)
target_precompile_headers(manual_snippets REUSE_FROM test_headers)
