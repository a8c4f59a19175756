# Each folder with a CMakeLists.txt builds the programs of its own rows.py, into bench/bin.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/bin)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# The distribution's libev, alone in a folder that LD_LIBRARY_PATH can name.
find_library(EVLOOM_BENCH_LIBEV libev.so.4 REQUIRED NO_CMAKE_PATH NO_CMAKE_INSTALL_PREFIX)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/libev)
file(CREATE_LINK ${EVLOOM_BENCH_LIBEV} ${CMAKE_CURRENT_BINARY_DIR}/libev/libev.so.4 SYMBOLIC)

file(GLOB parts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
foreach(part IN LISTS parts)
  cmake_path(GET part PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
