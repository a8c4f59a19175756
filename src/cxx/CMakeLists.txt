if(NOT CMAKE_SYSTEM_NAME MATCHES "^(Linux|Darwin|FreeBSD|NetBSD)$")
  message(STATUS "libevloom, the C++ API, needs Linux, macOS, FreeBSD or NetBSD, and is left out")
  return()
endif()

# The Linux variant calls into parts of glibc that musl lacks.
include(CheckSymbolExists)
check_symbol_exists(__GLIBC__ stdlib.h EVLOOM_ON_GLIBC)
include(CMakeDependentOption)
cmake_dependent_option(EVLOOM_CXX_PORTABLE "Build libevloom without Linux's own calls" OFF
  EVLOOM_ON_GLIBC ON)
if(EVLOOM_CXX_PORTABLE)
  set(system_folder world/posix/portable)
else()
  set(system_folder world/posix/linux)
endif()

find_package(Threads REQUIRED)

# Mach-O binds a library's calls to its own functions anyway, and its linker takes no such script.
# Meson would pass the script on to whatever links the library.
function(evloom_export_namespace_only library)
  if(APPLE OR MESON_PS_LOADED)
    return()
  endif()
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  target_compile_options(${library} PRIVATE -fno-semantic-interposition)
  target_link_options(${library} PRIVATE
    LINKER:-Bsymbolic-functions LINKER:--version-script,${exports})
  set_target_properties(${library} PROPERTIES LINK_DEPENDS ${exports})
endfunction()

file(GLOB sources CONFIGURE_DEPENDS *.cpp task/*.cpp runtime/*.cpp io/*.cpp world/posix/*.cpp
  ${system_folder}/*.cpp)
add_library(evloom SHARED ${sources})
add_library(evloom::evloom ALIAS evloom)

target_compile_features(evloom PUBLIC cxx_std_20)
target_include_directories(evloom PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(evloom PUBLIC evloom::ev Threads::Threads)
target_compile_definitions(evloom PRIVATE EVLOOM_CXX_PORTABLE=$<BOOL:${EVLOOM_CXX_PORTABLE}>
  # For IPV6_PKTINFO. It must precede every system header.
  $<$<PLATFORM_ID:Darwin>:__APPLE_USE_RFC_3542>)
target_compile_options(evloom PRIVATE -fno-strict-aliasing)
evloom_export_namespace_only(evloom)
# Otherwise Mach-O's linker refuses the weak references to ASan and to the command's observer.
target_link_options(evloom PRIVATE $<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>)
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
  VISIBILITY_INLINES_HIDDEN ON)

if(EVLOOM_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # With this one check on, clang 14 cannot assemble a coroutine that is inline or a template.
  target_compile_options(evloom PUBLIC $<BUILD_INTERFACE:-fno-sanitize=function>)
endif()

cmake_dependent_option(EVLOOM_CXX_IO_URING
  "Give libevloom its io_uring engine, if liburing 2.3 is found" ON "NOT EVLOOM_CXX_PORTABLE" OFF)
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
