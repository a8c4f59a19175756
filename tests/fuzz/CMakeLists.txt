add_library(fuzz_target OBJECT model.cpp target.cpp)
target_include_directories(fuzz_target PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_executable(api_random random_main.cpp)
target_link_libraries(api_random PRIVATE fuzz_target evloom::ev)
add_test(NAME fuzz.random COMMAND api_random 1 1000)
set_tests_properties(fuzz.random PROPERTIES TIMEOUT 300)

# libFuzzer comes with clang, and earns its keep only beside AddressSanitizer.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND EVLOOM_SANITIZE MATCHES "address")
  evloom_add_core(fuzz_core)
  target_compile_options(fuzz_core PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(api_fuzzer)
  target_link_libraries(api_fuzzer PRIVATE fuzz_target fuzz_core -fsanitize=fuzzer)
  add_test(NAME fuzz.guided COMMAND api_fuzzer -seed=1 -runs=5000 -max_len=1024 -len_control=0)
  set_tests_properties(fuzz.guided PROPERTIES TIMEOUT 300)
endif()
