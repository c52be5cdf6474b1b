# find_package(MegEngine) gives lite, under the name of MegEngine's target.
include("${CMAKE_CURRENT_LIST_DIR}/liteConfig.cmake")
if(TARGET lite::lite AND NOT TARGET megengine)
  add_library(megengine INTERFACE IMPORTED)
  set_target_properties(megengine PROPERTIES INTERFACE_LINK_LIBRARIES lite::lite)
endif()
