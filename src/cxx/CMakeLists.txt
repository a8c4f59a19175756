if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "libevloom, the C++ API, needs Linux and is left out")
  return()
endif()

find_package(Threads REQUIRED)

add_library(evloom SHARED
  address.cpp compose.cpp datagram.cpp descriptor.cpp frames.cpp loop.cpp net.cpp operation.cpp
  process.cpp reader.cpp readiness_engine.cpp resolver.cpp result.cpp ring_engine.cpp scheduler.cpp
  stream.cpp threads.cpp virtual_clock.cpp wait.cpp watchers.cpp)
add_library(evloom::evloom ALIAS evloom)

target_compile_features(evloom PUBLIC cxx_std_20)
target_include_directories(evloom PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_link_libraries(evloom PUBLIC evloom::ev Threads::Threads)
target_compile_options(evloom PRIVATE -fno-semantic-interposition -fno-strict-aliasing)
target_link_options(evloom PRIVATE
  LINKER:-Bsymbolic-functions LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Every source file needs the same standard headers, and parsing them is most of the build.
target_precompile_headers(evloom PRIVATE
  <chrono> <coroutine> <functional> <mutex> <optional> <span> <string> <system_error> <vector>)
set_target_properties(evloom PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

if(EVLOOM_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # With this one check on, clang 14 cannot assemble a coroutine that is inline or a template.
  target_compile_options(evloom PUBLIC $<BUILD_INTERFACE:-fno-sanitize=function>)
endif()

option(EVLOOM_CXX_IO_URING "Give libevloom its io_uring engine, if liburing 2.3 is found" ON)
find_library(EVLOOM_CXX_URING_LIBRARY NAMES liburing.a uring)
if(EVLOOM_CXX_IO_URING AND EVLOOM_CXX_URING_LIBRARY)
  include(CheckCXXSymbolExists)
  check_cxx_symbol_exists(IORING_SETUP_DEFER_TASKRUN liburing.h EVLOOM_CXX_URING_IS_RECENT)
  if(EVLOOM_CXX_URING_IS_RECENT)
    set_source_files_properties(ring_engine.cpp PROPERTIES COMPILE_DEFINITIONS EVLOOM_HAS_URING)
    target_link_libraries(evloom PRIVATE ${EVLOOM_CXX_URING_LIBRARY})
  endif()
endif()
