# include/, format_1.ckpt, levin.schema.json and symbols.txt are as the first
# release had them. Never edit them: if a test here fails, users' plugins,
# checkpoints or configs would too.
levin_add_tests(frozen)
target_link_libraries(test_frozen PRIVATE ${CMAKE_DL_LIBS})

levin_add_plugin(frozen_plugins plugins.cpp)
target_include_directories(frozen_plugins BEFORE PRIVATE include)
target_compile_options(frozen_plugins PRIVATE -O0)
add_dependencies(test_frozen frozen_plugins noisy_run)
