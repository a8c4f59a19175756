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
  context.cpp credentials.cpp engine.cpp errors.cpp session.cpp stream.cpp)
add_library(evloom::tls ALIAS evloom_tls)

target_link_libraries(evloom_tls PUBLIC evloom::evloom PRIVATE OpenSSL::SSL)
evloom_export_namespace_only(evloom_tls)
target_precompile_headers(evloom_tls PRIVATE
  <evloom/tls.hpp> <map> <mutex> <variant> <openssl/ssl.h> <openssl/x509v3.h>)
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
