pkg_check_modules(bench_uv REQUIRED IMPORTED_TARGET libuv)
pkg_check_modules(bench_event REQUIRED IMPORTED_TARGET libevent_core libevent_pthreads)

# An object library, so that its clock_gettime is in each program whether or not that calls it.
add_library(bench_support OBJECT clock.cpp support.cpp)
target_link_libraries(bench_support PUBLIC Threads::Threads ${CMAKE_DL_LIBS})

# The same workloads, compiled once for each header in libraries/.
function(evloom_bench_program library)
  add_executable(bench_${library} main.cpp)
  target_compile_definitions(bench_${library} PRIVATE BENCH_LIBRARY="libraries/${library}.hpp")
  target_include_directories(bench_${library} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(bench_${library} PRIVATE bench_support ${ARGN})
  set_target_properties(bench_${library} PROPERTIES ENABLE_EXPORTS ON)
endfunction()

evloom_bench_program(ev evloom::ev)
evloom_bench_program(libuv PkgConfig::bench_uv)
evloom_bench_program(libevent PkgConfig::bench_event)
evloom_bench_program(asio)
evloom_bench_program(floor)
