if(NOT TARGET kv_parts OR NOT EVLOOM_SIM)
  return()
endif()

# One translation unit, because parsing the headers is most of the build.
evloom_gtest(sim_examples_tests kv_test.cpp proxy_test.cpp)
set_target_properties(sim_examples_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})
target_compile_options(sim_examples_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(sim_examples_tests PRIVATE evloom_test_worlds kv_parts proxy_parts)

# Compiling it takes long, so only a sanitized build does that unasked.
set(labels "")
if(NOT EVLOOM_SANITIZE)
  set(labels extra)
  set_target_properties(sim_examples_tests PROPERTIES EXCLUDE_FROM_ALL ON)
  add_test(NAME sim_examples_build
    COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target sim_examples_tests)
  set_tests_properties(sim_examples_build PROPERTIES
    FIXTURES_SETUP sim_examples LABELS extra RESOURCE_LOCK build_folder TIMEOUT 600)
endif()

if(TARGET tls_proxy_parts)
  target_sources(sim_examples_tests PRIVATE tls_test.cpp)
  target_link_libraries(sim_examples_tests PRIVATE tls_proxy_parts)
  find_package(Python3 REQUIRED COMPONENTS Interpreter)
  add_test(NAME sim_examples_certificates COMMAND Python3::Interpreter -B
    ${PROJECT_SOURCE_DIR}/tests/tls/certificates.py ${CMAKE_CURRENT_BINARY_DIR})
  set_tests_properties(sim_examples_certificates PROPERTIES
    FIXTURES_SETUP sim_examples LABELS "${labels}" TIMEOUT 120)
  add_test(NAME sim_examples_tls_1_2
    COMMAND sim_examples_tests --gtest_brief=1 --gtest_filter=simulated_tls.*)
  set_tests_properties(sim_examples_tls_1_2 PROPERTIES
    ENVIRONMENT OPENSSL_CONF=${PROJECT_SOURCE_DIR}/tests/tls/only-1.2.cnf
    FIXTURES_REQUIRED sim_examples LABELS extra TIMEOUT 300)
endif()

add_test(NAME sim_examples COMMAND sim_examples_tests --gtest_brief=1)
set_tests_properties(sim_examples PROPERTIES
  FIXTURES_REQUIRED sim_examples LABELS "${labels}" TIMEOUT 600)
