if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "libevloom, the C++ API, needs Linux and is left out")
  return()
endif()

find_package(Threads REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp task/*.cpp runtime/*.cpp io/*.cpp world/posix/*.cpp)
add_library(evloom SHARED ${sources})
add_library(evloom::evloom ALIAS evloom)

target_compile_features(evloom PUBLIC cxx_std_20)
target_include_directories(evloom PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(evloom PUBLIC evloom::ev Threads::Threads)
target_compile_options(evloom PRIVATE -fno-semantic-interposition -fno-strict-aliasing)
target_link_options(evloom PRIVATE
  LINKER:-Bsymbolic-functions LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Every source file needs the same headers and templates, and those are most of the build.
set_target_properties(evloom PROPERTIES UNITY_BUILD ${EVLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 20)
# g++ takes a source that is included for a header, where a lambda in a frame would be a mistake.
target_compile_options(evloom PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_precompile_headers(evloom PRIVATE
  <algorithm> <atomic> <chrono> <condition_variable> <coroutine> <functional> <memory> <mutex>
  <optional> <span> <string> <system_error> <thread> <vector>)
set_target_properties(evloom PROPERTIES
  # Programs compile the layouts in evloom::detail, so this changes with them, not with the project.
  VERSION 2.0.0
  SOVERSION 2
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
endif()
if(EVLOOM_CXX_IO_URING AND EVLOOM_CXX_URING_IS_RECENT)
  target_sources(evloom PRIVATE world/uring/entries.cpp world/uring/feeder.cpp
    world/uring/provided_buffers.cpp world/uring/ring.cpp world/uring/ring_engine.cpp)
  target_link_libraries(evloom PRIVATE ${EVLOOM_CXX_URING_LIBRARY})
else()
  target_sources(evloom PRIVATE world/uring/no_ring.cpp)
endif()
