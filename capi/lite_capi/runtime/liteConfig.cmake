# find_package(lite) gives the runtime as lite::lite_static, and as lite::lite, which is the shared
# library where there is one.
if(TARGET lite::lite)
  return()
endif()

get_filename_component(_lite_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(_lite_shared "${_lite_prefix}/lib/liblite${CMAKE_SHARED_LIBRARY_SUFFIX}")

add_library(lite::lite_static STATIC IMPORTED)
set_target_properties(lite::lite_static PROPERTIES IMPORTED_LOCATION "${_lite_prefix}/lib/liblite.a")
if(ANDROID OR CMAKE_SYSTEM_NAME STREQUAL "WASI")
  set_target_properties(lite::lite_static PROPERTIES INTERFACE_LINK_LIBRARIES m)
else()
  set_target_properties(lite::lite_static PROPERTIES INTERFACE_LINK_LIBRARIES "m;pthread")
endif()

if(EXISTS "${_lite_shared}")
  add_library(lite::lite SHARED IMPORTED)
  set_target_properties(lite::lite PROPERTIES IMPORTED_LOCATION "${_lite_shared}")
else()
  add_library(lite::lite INTERFACE IMPORTED)
  set_target_properties(lite::lite PROPERTIES INTERFACE_LINK_LIBRARIES lite::lite_static)
endif()
set_target_properties(lite::lite lite::lite_static PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_lite_prefix}/include"
  INTERFACE_COMPILE_FEATURES cxx_std_14)
