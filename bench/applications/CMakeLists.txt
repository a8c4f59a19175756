if(NOT TARGET evloom::evloom)
  return()
endif()

find_package(OpenSSL 3 REQUIRED)

function(evloom_bench_application name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES;HEADERS")
  add_executable(${name} ${arg_SOURCES})
  target_include_directories(${name} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../loop)
  target_include_directories(${name} SYSTEM PRIVATE ${arg_HEADERS})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
endfunction()

evloom_bench_application(bench_load SOURCES load/exchange.cpp load/link.cpp load/main.cpp
  LIBRARIES bench_support OpenSSL::SSL Threads::Threads)
evloom_bench_application(bench_datagrams SOURCES datagrams.cpp
  LIBRARIES bench_support evloom::evloom)

# Current releases, which scripts/lib/conda-peers puts there.
set(peers ${PROJECT_SOURCE_DIR}/build/tools/peers)
if(EXISTS ${peers}/include/asio.hpp)
  evloom_bench_application(bench_server_asio SOURCES asio.cpp
    HEADERS ${peers}/include LIBRARIES OpenSSL::SSL Threads::Threads)
  evloom_bench_application(bench_server_libuv SOURCES libuv.cpp
    HEADERS ${peers}/include LIBRARIES OpenSSL::SSL ${peers}/lib/libuv.so)
endif()
