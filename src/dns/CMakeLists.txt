option(EVLOOM_DNS "Build libevloom-dns, if c-ares is found" ON)
if(NOT EVLOOM_DNS OR NOT TARGET evloom)
  return()
endif()

# Not every distribution ships c-ares's CMake package.
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(EVLOOM_CARES QUIET IMPORTED_TARGET libcares>=1.16)
endif()
if(NOT EVLOOM_CARES_FOUND)
  message(STATUS "libevloom-dns needs c-ares 1.16 and pkg-config, and is left out")
  return()
endif()

add_library(evloom_dns SHARED resolver.cpp)
add_library(evloom::dns ALIAS evloom_dns)

target_link_libraries(evloom_dns PUBLIC evloom::evloom PRIVATE PkgConfig::EVLOOM_CARES)
# Later releases deprecate calls for which 1.16 has no successor.
target_compile_definitions(evloom_dns PRIVATE CARES_NO_DEPRECATED)
evloom_export_namespace_only(evloom_dns)
get_target_property(soversion evloom SOVERSION)
get_target_property(version evloom VERSION)
set_target_properties(evloom_dns PROPERTIES
  OUTPUT_NAME evloom-dns
  EXPORT_NAME dns
  VERSION ${version}
  SOVERSION ${soversion}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
