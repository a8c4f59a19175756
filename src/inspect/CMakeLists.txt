# The libraries that `evloom run` puts into a program. They have a folder to themselves, so
# that it can lead the program's library path.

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

add_library(evloom_observer SHARED
  describe.cpp library.cpp preload.cpp recorder.cpp recorder_tasks.cpp registry.cpp
  task_lister.cpp virtual_time.cpp)
set_target_properties(evloom_observer PROPERTIES OUTPUT_NAME evloom-inspect)
# clang's check of function types needs the sanitizer's C++ runtime, which a C program lacks.
target_compile_options(evloom_observer PRIVATE $<$<CXX_COMPILER_ID:Clang>:-fno-sanitize=function>)
target_link_libraries(evloom_observer PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# guide.cpp says why it needs each of these options.
add_library(evloom_guide SHARED guide.cpp)
set_target_properties(evloom_guide PROPERTIES OUTPUT_NAME evloom-guide)
target_compile_options(evloom_guide PRIVATE -O2 -fno-builtin -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(evloom_guide PRIVATE -fno-sanitize=all LINKER:-z,initfirst)
target_link_libraries(evloom_guide PRIVATE ${CMAKE_DL_LIBS})

# A sanitizer's runtime calls it before it is ready for instrumented code.
add_library(evloom_clocks SHARED shifted_clocks.cpp)
set_target_properties(evloom_clocks PROPERTIES OUTPUT_NAME evloom-clocks)
target_compile_options(evloom_clocks PRIVATE -fno-sanitize=all)
target_link_options(evloom_clocks PRIVATE -fno-sanitize=all)
target_link_libraries(evloom_clocks PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

# The objects of libev.so.4, linked once more with a call to the observer.
add_library(evloom_observed_ev MODULE
  observed_library.cpp $<TARGET_OBJECTS:evloom_core> ${EVLOOM_BACKEND_OBJECTS})
set_target_properties(evloom_observed_ev PROPERTIES
  OUTPUT_NAME ev SUFFIX .so.4 LINKER_LANGUAGE C BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH $ORIGIN)
target_link_options(evloom_observed_ev PRIVATE
  $<TARGET_PROPERTY:ev,LINK_OPTIONS> LINKER:-soname,libev.so.4)
target_link_libraries(evloom_observed_ev PRIVATE
  evloom_observer ${EVLOOM_BACKEND_LIBRARIES} Threads::Threads)

if(EVLOOM_INSTALL)
  # Release 1.0 has a link to the plain library here, whose time could make it pass for up to date.
  install(CODE "set(folder [[${CMAKE_INSTALL_LIBDIR}/evloom]])" CODE [[
    get_filename_component(folder "${folder}" ABSOLUTE BASE_DIR "${CMAKE_INSTALL_PREFIX}")
    file(REMOVE "$ENV{DESTDIR}${folder}/libev.so.4")]])
endif()

foreach(library IN ITEMS evloom_observer evloom_guide evloom_clocks evloom_observed_ev)
  set_target_properties(${library} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY $<1:${PROJECT_BINARY_DIR}/lib/evloom>
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${library} PRIVATE
    ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(${library} PRIVATE -fno-exceptions -fno-rtti -fno-strict-aliasing)
  # They use nothing from the C++ runtime, and should not bring that into a C program.
  target_link_options(${library} PRIVATE LINKER:--as-needed)
  if(EVLOOM_INSTALL)
    install(TARGETS ${library} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR}/evloom)
  endif()
endforeach()
