# find_package(lite) gives the target lite::lite, for C and C++.
if(TARGET lite::lite)
  return()
endif()

get_filename_component(_lite_site "${CMAKE_CURRENT_LIST_DIR}/../.." ABSOLUTE)
if(NOT EXISTS "${_lite_site}/megenginelite/libs/liblite.so")
  set(${CMAKE_FIND_PACKAGE_NAME}_FOUND FALSE)
  set(${CMAKE_FIND_PACKAGE_NAME}_NOT_FOUND_MESSAGE "lite was installed without its C library")
  return()
endif()

# A wheel has the headers inside this package, and a checkout beside it.
set(_lite_include "${_lite_site}/lite_capi/include")
if(NOT EXISTS "${_lite_include}")
  set(_lite_include "${_lite_site}/include")
endif()

add_library(lite::lite SHARED IMPORTED)
set_target_properties(lite::lite PROPERTIES
  IMPORTED_LOCATION "${_lite_site}/megenginelite/libs/liblite.so"
  IMPORTED_SONAME liblite.so
  INTERFACE_INCLUDE_DIRECTORIES "${_lite_include}"
  INTERFACE_COMPILE_FEATURES cxx_std_14)
