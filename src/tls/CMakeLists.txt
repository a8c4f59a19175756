option(EVLOOM_TLS "Build libevloom-tls, if OpenSSL 3 is found" ON)
if(NOT EVLOOM_TLS OR NOT TARGET evloom)
  return()
endif()

find_package(OpenSSL 3 COMPONENTS SSL)
if(NOT OpenSSL_FOUND)
  message(STATUS "libevloom-tls needs OpenSSL 3 and is left out")
  return()
endif()

add_library(evloom_tls SHARED
  context.cpp credentials.cpp engine.cpp errors.cpp files.cpp seeded_library.cpp session.cpp
  simulated_host.cpp stream.cpp)
add_library(evloom::tls ALIAS evloom_tls)

target_link_libraries(evloom_tls PUBLIC evloom::evloom PRIVATE OpenSSL::SSL)
target_compile_definitions(evloom_tls PRIVATE EVLOOM_HAS_SIM=$<BOOL:${EVLOOM_SIM}>)
evloom_export_namespace_only(evloom_tls)
set_target_properties(evloom_tls PROPERTIES UNITY_BUILD ${EVLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(evloom_tls PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
# Its interface is made of libevloom's types, so the two change their binary interface together.
get_target_property(soversion evloom SOVERSION)
get_target_property(version evloom VERSION)
set_target_properties(evloom_tls PROPERTIES
  OUTPUT_NAME evloom-tls
  EXPORT_NAME tls
  VERSION ${version}
  SOVERSION ${soversion}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
