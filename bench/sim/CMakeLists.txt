if(NOT TARGET evloom::evloom OR NOT EVLOOM_SIM)
  return()
endif()

add_executable(bench_sim main.cpp)
target_include_directories(bench_sim PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../loop)
target_link_libraries(bench_sim PRIVATE bench_support evloom::evloom)
