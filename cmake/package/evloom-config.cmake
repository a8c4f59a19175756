# Defines evloom::ev, evloom::ev_static and, if the C++ API was built, evloom::evloom.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/evloom-targets.cmake)
