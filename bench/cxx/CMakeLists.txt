if(NOT TARGET evloom::evloom)
  return()
endif()

function(evloom_bench_cxx name)
  add_executable(bench_cxx_${name} ${name}.cpp)
  target_include_directories(bench_cxx_${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../loop)
  target_link_libraries(bench_cxx_${name} PRIVATE bench_support ${ARGN})
endfunction()

evloom_bench_cxx(asio)
evloom_bench_cxx(callbacks evloom::ev)
evloom_bench_cxx(evloom evloom::evloom)
evloom_bench_cxx(memory evloom::evloom)
