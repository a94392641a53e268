# Few programs read images, so the codecs are not under every user of Levin.
find_package(JPEG)
if(NOT JPEG_FOUND)
  message(STATUS "Levin: libjpeg was not found, so levin::images is left out")
  return()
endif()

add_library(levin_images SHARED image_folder.cpp jpeg.cpp png.cpp read_image.cpp transforms.cpp)
add_library(levin::images ALIAS levin_images)
target_link_libraries(levin_images PUBLIC levin::levin PRIVATE fmt::fmt JPEG::JPEG PNG::PNG)
target_precompile_headers(levin_images REUSE_FROM levin_light_headers)
set_target_properties(levin_images PROPERTIES
  EXPORT_NAME images
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
  INSTALL_RPATH "$ORIGIN")

if(LEVIN_JOIN_SOURCES)
  set_target_properties(levin_images PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endif()

install(TARGETS levin_images EXPORT levinTargets LIBRARY DESTINATION lib)
add_dependencies(levin_installed levin_images)
