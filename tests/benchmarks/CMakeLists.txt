# Everything that `./dev bench` runs. None of it is a test.
add_custom_target(levin_benchmarks)

# levin_add_benchmark(<name> <source>...)
function(levin_add_benchmark name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE levin::levin)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON)
  add_dependencies(levin_benchmarks ${name})
endfunction()

levin_add_benchmark(bench_side side.cpp levin_side.cpp libtorch_side.cpp)
add_dependencies(bench_side levin_adversarial levin_gradient_penalty)

# A limit should have all that this processor offers.
levin_add_benchmark(bench_fused fused_side.cpp)
target_compile_options(bench_fused PRIVATE -O3 -march=native -ffp-contract=fast)

levin_add_benchmark(bench_ranks ranks_side.cpp)

include(${PROJECT_SOURCE_DIR}/framework/cmake/find_fmt.cmake)
levin_add_benchmark(bench_studies
  studies/large_jobs.cpp studies/main.cpp studies/overhead.cpp studies/scaling.cpp
  studies/sweep.cpp)
target_link_libraries(bench_studies PRIVATE fmt::fmt)
target_compile_definitions(bench_studies PRIVATE
  CONFIDENCE_PLUGIN="$<TARGET_FILE:confidence>" LEVIN_TOOL="$<TARGET_FILE:levin_tool>")
add_dependencies(bench_studies confidence levin_installed)

levin_add_benchmark(bench_memory memory_side.cpp)
target_link_libraries(bench_memory PRIVATE fmt::fmt)

levin_add_benchmark(bench_graph graph_side.cpp)

if(TARGET levin::images)
  levin_add_benchmark(bench_images image_side.cpp)
  target_link_libraries(bench_images PRIVATE levin::images)
endif()
