if(NOT TARGET evloom::evloom)
  return()
endif()

# Each program is one translation unit, because most of the work is in templates that all its files
# use. g++ then takes the files for headers, and warns of their unnamed namespaces.
function(evloom_cxx_fault_program name)
  evloom_gtest(${name} kit.cpp ${ARGN})
  target_link_libraries(${name} PRIVATE evloom_test_worlds)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${EVLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(EVLOOM_SANITIZE)
    target_compile_definitions(${name} PRIVATE EVLOOM_TEST_SANITIZED)
  endif()
  if(EVLOOM_SANITIZE MATCHES "undefined")
    target_compile_definitions(${name} PRIVATE EVLOOM_TEST_UNDER_UBSAN)
  endif()
  if(EVLOOM_SANITIZE MATCHES "thread")
    target_compile_definitions(${name} PRIVATE EVLOOM_TEST_UNDER_TSAN)
  endif()
endfunction()

evloom_cxx_fault_program(cxx_fault_tests
  blocking_test.cpp deadlines_test.cpp files_test.cpp growth_test.cpp loops_test.cpp
  lowlevel_test.cpp promises_test.cpp sockets_test.cpp stream_fuzz_test.cpp task_fuzz_test.cpp
  tasks_test.cpp terminals_test.cpp)
evloom_engine_test(cxx_faults LABELS threads
  COMMAND cxx_fault_tests --gtest_brief=1 --gtest_filter=-Growth.*:Slow.*)
evloom_engine_test(cxx_faults_slow LABELS extra
  COMMAND cxx_fault_tests --gtest_brief=1 --gtest_filter=Growth.*:Slow.*)
evloom_engine_test(cxx_fuzz_thorough LABELS extra thorough ENVIRONMENT EVLOOM_TEST_ROUNDS=20
  COMMAND cxx_fault_tests --gtest_brief=1 --gtest_filter=Fuzz.*:Files.*SystemCalls)

# It replaces operator new, which ThreadSanitizer does not allow. The names of the system calls
# are those of 64-bit Linux.
if(CMAKE_SIZEOF_VOID_P EQUAL 8 AND NOT EVLOOM_SANITIZE MATCHES "thread")
  evloom_cxx_fault_program(cxx_injection_tests injection_test.cpp saboteur.cpp)
  evloom_engine_test(cxx_injection COMMAND cxx_injection_tests --gtest_brief=1)
  evloom_engine_test(cxx_injection_thorough LABELS extra thorough ENVIRONMENT INJECTION_THOROUGH=1
    COMMAND cxx_injection_tests --gtest_brief=1)
endif()
