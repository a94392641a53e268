# What the metrics share is compiled once, and linked into each of them.
file(GLOB common_sources CONFIGURE_DEPENDS common/*.cpp)
add_library(levin_metrics_common OBJECT ${common_sources})
target_link_libraries(levin_metrics_common PRIVATE levin::levin)
target_precompile_headers(levin_metrics_common REUSE_FROM levin_light_headers)
set_target_properties(levin_metrics_common PROPERTIES
  POSITION_INDEPENDENT_CODE ON UNITY_BUILD ${LEVIN_JOIN_SOURCES} UNITY_BUILD_BATCH_SIZE 0)

foreach(name accuracy auroc average_precision calibration_error confusion_matrix f1 iou
             mean_absolute_error mean_squared_error perplexity precision r2 recall)
  levin_add_shipped_plugin(${name} ${name}.cpp $<TARGET_OBJECTS:levin_metrics_common>)
endforeach()

levin_add_shipped_plugin(global_average_loss global_average_loss.cpp)
levin_add_plugin_header(global_average_loss.h)
