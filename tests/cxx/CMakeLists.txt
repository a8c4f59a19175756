if(NOT TARGET evloom::evloom)
  return()
endif()

evloom_gtest(cxx_tests
  cancellation_test.cpp coordination_test.cpp fast_paths_test.cpp loop_test.cpp net_test.cpp
  stream_test.cpp task_test.cpp)
target_link_libraries(cxx_tests PRIVATE evloom_test_worlds)
target_precompile_headers(cxx_tests PRIVATE <gtest/gtest.h> <evloom/evloom.hpp> <thread>)
# So that libevloom finds the tests' getaddrinfo and posix_spawnp.
set_target_properties(cxx_tests PROPERTIES ENABLE_EXPORTS ON)
if(EVLOOM_CXX_IO_URING AND EVLOOM_CXX_URING_IS_RECENT)
  target_compile_definitions(cxx_tests PRIVATE EVLOOM_HAS_URING)
endif()

if(EVLOOM_SANITIZE MATCHES "undefined")
  set_source_files_properties(loop_test.cpp net_test.cpp PROPERTIES
    COMPILE_DEFINITIONS EVLOOM_TEST_UNDER_UBSAN)
endif()

if(EVLOOM_SANITIZE MATCHES "thread")
  target_compile_definitions(cxx_tests PRIVATE EVLOOM_TEST_UNDER_TSAN)
endif()

find_package(Python3 COMPONENTS Interpreter)

evloom_engine_test(cxx LABELS threads COMMAND cxx_tests)
evloom_simulated_test(cxx cxx_tests
  --gtest_filter=Address.*:Resolve.*:Connection.*:Listener.*:Datagram.*:Buffer.*:Stream.*:Reader.*:File.*:Process.*)
if(Python3_FOUND AND TARGET echo)
  evloom_engine_test(cxx_examples COMMAND Python3::Interpreter -B
    ${CMAKE_CURRENT_SOURCE_DIR}/examples_test.py $<TARGET_FILE_DIR:echo>)
endif()

if(Python3_FOUND)
  add_test(NAME cxx_headers COMMAND Python3::Interpreter -B
    ${CMAKE_CURRENT_SOURCE_DIR}/headers_test.py ${CMAKE_CXX_COMPILER} ${PROJECT_SOURCE_DIR}/include)
  set_tests_properties(cxx_headers PROPERTIES LABELS extra TIMEOUT 300)
endif()
