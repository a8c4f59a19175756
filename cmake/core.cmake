# libev.so.4 and libev.a: C++ without the C++ runtime.

set(EVLOOM_BACKEND_DEFINES "")
set(EVLOOM_BACKEND_INCLUDES "")
set(EVLOOM_BACKEND_LIBRARIES "")
set(EVLOOM_BACKEND_OBJECTS "")
include(${CMAKE_CURRENT_LIST_DIR}/backends.cmake)

file(GLOB_RECURSE evloom_core_sources CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/src/sys/*.cpp ${PROJECT_SOURCE_DIR}/src/backend/*.cpp
  ${PROJECT_SOURCE_DIR}/src/core/*.cpp ${PROJECT_SOURCE_DIR}/src/abi/*.cpp)

option(EVLOOM_UNITY "Compile sources together, so that fast paths are inlined" ON)
mark_as_advanced(EVLOOM_UNITY)
if(EVLOOM_UNITY)
  # The event_* names collide with libevent's, so they stay an archive member of their own.
  # kqueue's header redefines EV_ERROR, and two pollers give the same names to different bits.
  set(evloom_separate_sources ${PROJECT_SOURCE_DIR}/src/abi/event.cpp
    ${PROJECT_SOURCE_DIR}/src/backend/kqueue.cpp ${PROJECT_SOURCE_DIR}/src/backend/port.cpp)
  list(REMOVE_ITEM evloom_core_sources ${evloom_separate_sources})
  list(TRANSFORM evloom_core_sources REPLACE "(.+)" "#include \"\\1\"\n")
  list(JOIN evloom_core_sources "" evloom_unity_text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/core.cpp CONTENT "${evloom_unity_text}" @ONLY)
  set(evloom_core_sources ${PROJECT_BINARY_DIR}/core.cpp ${evloom_separate_sources})
endif()

# evloom_add_core(NAME [DEFINES ...] [INCLUDES ...])
# The core as an object library. Tests build variants of it.
function(evloom_add_core name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "DEFINES;INCLUDES")
  add_library(${name} OBJECT ${evloom_core_sources})
  target_include_directories(${name}
    PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    PRIVATE ${arg_INCLUDES} ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(${name} PRIVATE
    EVLOOM_VERSION="${PROJECT_VERSION}" ${arg_DEFINES})
  # The unwind tables let exceptions from callbacks pass through. The library's assertions and
  # link-time bitcode would each tie libev.a to one C++ toolchain.
  target_compile_options(${name} PRIVATE
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables
    -fno-strict-aliasing -fno-lto -U_GLIBCXX_ASSERTIONS -fvisibility-inlines-hidden
    -ffunction-sections
    # libev's interface calls every callback through one function type.
    $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>
    $<$<PLATFORM_ID:Linux>:-fno-semantic-interposition -fno-plt>
    $<$<CONFIG:Release>:-O2>)
  set_target_properties(${name} PROPERTIES UNITY_BUILD OFF INTERPROCEDURAL_OPTIMIZATION OFF)
endfunction()

evloom_add_core(evloom_core DEFINES ${EVLOOM_BACKEND_DEFINES} INCLUDES ${EVLOOM_BACKEND_INCLUDES})

add_library(ev SHARED $<TARGET_OBJECTS:evloom_core> ${EVLOOM_BACKEND_OBJECTS})
add_library(ev_static STATIC $<TARGET_OBJECTS:evloom_core> ${EVLOOM_BACKEND_OBJECTS})
add_library(evloom::ev ALIAS ev)
add_library(evloom::ev_static ALIAS ev_static)

set(THREADS_PREFER_PTHREAD_FLAG ON)
find_package(Threads REQUIRED)

foreach(library IN ITEMS ev ev_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ev LINKER_LANGUAGE C)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE ${EVLOOM_BACKEND_LIBRARIES} ${CMAKE_THREAD_LIBS_INIT})
endforeach()
set_target_properties(ev PROPERTIES VERSION 4.0.0 SOVERSION 4)

if(MESON_PS_LOADED)
  # Meson passes these options on to whatever links the library, whose symbols the script would hide.
  target_link_options(ev PRIVATE $<$<NOT:$<PLATFORM_ID:Darwin>>:LINKER:-z,nodelete>)
elseif(CMAKE_SYSTEM_NAME MATCHES "Linux|BSD")
  set(evloom_exports ${PROJECT_SOURCE_DIR}/src/abi/exports.map)
  set_target_properties(ev PROPERTIES LINK_DEPENDS ${evloom_exports})
  # nodelete: signal handlers can outlive a dlclose. zig knows --as-needed only after -Wl.
  target_link_options(ev PRIVATE
    LINKER:--version-script,${evloom_exports} -Wl,--as-needed LINKER:--gc-sections
    LINKER:-z,nodelete)
  if(NOT EVLOOM_SANITIZE AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
    target_link_options(ev PRIVATE LINKER:-z,defs)
  endif()
endif()
