# template/ is not built here: `levin new` copies it into a project of its own.
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
list(FILTER lists EXCLUDE REGEX "/template/CMakeLists.txt$")
foreach(file IN LISTS lists)
  cmake_path(GET file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
