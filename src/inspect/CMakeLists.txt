# The observer, which `evloom run` preloads into a program. It shares a folder with a link to
# libev.so.4 and nothing else, so that folder can lead the program's library path.

if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  message(STATUS "Skipping the evloom command: it needs Linux")
  return()
endif()

find_package(CLI11 2.1 QUIET GLOBAL)
find_package(nlohmann_json 3.9 QUIET GLOBAL)
find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(libdw QUIET IMPORTED_TARGET GLOBAL libdw libelf)
  pkg_check_modules(ncursesw QUIET IMPORTED_TARGET GLOBAL ncursesw)
endif()

set(missing "")
foreach(package IN ITEMS PkgConfig CLI11 nlohmann_json libdw ncursesw)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
if(missing)
  list(JOIN missing ", " missing)
  message(STATUS "Skipping the evloom command: it needs ${missing}")
  return()
endif()

find_package(Threads REQUIRED)

add_library(evloom_observer MODULE
  describe.cpp library.cpp preload.cpp recorder.cpp registry.cpp virtual_time.cpp)
set_target_properties(evloom_observer PROPERTIES
  OUTPUT_NAME evloom-inspect
  LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib/evloom>
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(evloom_observer PRIVATE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
target_compile_options(evloom_observer PRIVATE -fno-exceptions -fno-rtti -fno-strict-aliasing)
# clang's check of function types needs the sanitizer's C++ runtime, which a C program lacks.
target_compile_options(evloom_observer PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_link_libraries(evloom_observer PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# It uses nothing from the C++ runtime, and should not bring that into a C program.
target_link_options(evloom_observer PRIVATE LINKER:--as-needed)

add_dependencies(evloom_observer ev)
add_custom_command(TARGET evloom_observer POST_BUILD
  COMMAND ln -sfr $<TARGET_FILE:ev> $<TARGET_FILE_DIR:evloom_observer>/libev.so.4
  VERBATIM)

if(EVLOOM_INSTALL)
  file(CREATE_LINK ../libev.so.4 ${CMAKE_CURRENT_BINARY_DIR}/libev.so.4 SYMBOLIC)
  install(TARGETS evloom_observer LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/evloom)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/libev.so.4
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/evloom)
endif()
