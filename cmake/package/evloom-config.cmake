# Defines evloom::ev, evloom::ev_static and, if they were built, evloom::evloom, evloom::sim,
# evloom::tls and evloom::dns.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/evloom-targets.cmake)
