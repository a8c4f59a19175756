# A library that has evloom in its tree, and installs a CMake package of its own.
cmake_minimum_required(VERSION 3.25)
project(exporter LANGUAGES C)

add_subdirectory(${FROM_FOLDER} evloom)

add_library(exporter INTERFACE)
target_link_libraries(exporter INTERFACE evloom::ev_static)

install(TARGETS exporter EXPORT exporter-targets)
install(EXPORT exporter-targets DESTINATION lib/cmake/exporter)
