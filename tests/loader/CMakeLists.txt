levin_add_tests(loader)

# Libraries for the tests to load or refuse. Each is alone in its folder.
add_custom_target(plugin_fixtures)
function(add_fixture name source)
  levin_add_plugin(${name} fixtures/${source})
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/fixtures/${name})
  add_dependencies(plugin_fixtures ${name})
endfunction()

add_fixture(faulty faulty.cpp)
add_fixture(faulty_training faulty_training.cpp)
add_fixture(lifetime lifetime.cpp)
add_fixture(line line.cpp)
add_fixture(marked marked.cpp)
add_fixture(not_a_plugin not_a_plugin.cpp)
add_fixture(old_abi marked.cpp)

target_compile_options(old_abi PRIVATE -U_GLIBCXX_USE_CXX11_ABI -D_GLIBCXX_USE_CXX11_ABI=0)

# Nothing in the library refers to the record, and it must survive this.
target_compile_options(marked PRIVATE -ffunction-sections -fdata-sections)
target_link_options(marked PRIVATE LINKER:--gc-sections)

# One test compiles a file itself, to read the errors.
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/tests/fixtures/includes.rsp CONTENT
  "-isystem \"$<JOIN:$<TARGET_PROPERTY:marked,INCLUDE_DIRECTORIES>,\" -isystem \">\"")

add_dependencies(test_loader plugin_fixtures)
target_compile_definitions(test_loader PRIVATE
  COMPILER="${CMAKE_CXX_COMPILER}" STRIP="${CMAKE_STRIP}" OBJCOPY="${CMAKE_OBJCOPY}")
