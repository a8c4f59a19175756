add_executable(bench_echo_load echo_load.cpp)
target_include_directories(bench_echo_load PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/../loop)
target_link_libraries(bench_echo_load PRIVATE bench_support)
