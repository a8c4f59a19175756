if(NOT TARGET evloom::tls)
  return()
endif()

find_package(OpenSSL 3 REQUIRED COMPONENTS SSL)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(python Python3::Interpreter -B)
set(certificates ${CMAKE_CURRENT_BINARY_DIR}/certificates)
file(MAKE_DIRECTORY ${certificates})

add_test(NAME tls_certificates
  COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/certificates.py ${certificates})
set_tests_properties(tls_certificates PROPERTIES FIXTURES_SETUP tls_certificates TIMEOUT 120)

evloom_gtest(tls_tests every_point_test.cpp handshake_test.cpp stream_test.cpp)
target_link_libraries(tls_tests PRIVATE evloom_test_worlds evloom::tls OpenSSL::SSL)
target_compile_definitions(tls_tests PRIVATE EVLOOM_CERTIFICATES="${certificates}")
# One translation unit, since most of the time goes to the headers.
set_target_properties(tls_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})

add_executable(tls_peer peer.cpp)
target_link_libraries(tls_peer PRIVATE evloom::tls)
target_compile_options(tls_peer PRIVATE ${EVLOOM_TEST_OPTIMISATION})

function(tls_test name environment labels)
  add_test(NAME tls_${name} COMMAND ${ARGN} WORKING_DIRECTORY ${certificates})
  set_tests_properties(tls_${name} PROPERTIES
    FIXTURES_REQUIRED tls_certificates ENVIRONMENT "${environment}" LABELS "${labels}" TIMEOUT 300)
endfunction()

# These run in memory, where the engine plays no part.
set(only_1_2 OPENSSL_CONF=${CMAKE_CURRENT_SOURCE_DIR}/only-1.2.cnf EVLOOM_TEST_TLS_1_2=1)
tls_test(1_3 "" threads tls_tests
  --gtest_filter=-sockets.*:every_point.a_cut*:every_point.damage*:every_point.a_cancelled*)
tls_test(1_2 "${only_1_2}" "" tls_tests --gtest_filter=-every_point.*)
# Thousands of handshakes, which a sanitizer makes several times slower.
set(slow extra)
if(EVLOOM_SANITIZE)
  list(APPEND slow thorough)
endif()
# With OpenSSL's own defaults, since a system may prefer a key exchange that is far slower.
tls_test(every_point_1_3 OPENSSL_CONF=/dev/null "${slow}" tls_tests --gtest_filter=every_point.*)
tls_test(every_point_1_2 "${only_1_2}" "${slow}" tls_tests --gtest_filter=every_point.*)
set_tests_properties(tls_every_point_1_3 tls_every_point_1_2 PROPERTIES TIMEOUT 900)

function(tls_engine_test name)
  evloom_engine_test(tls_${name} COMMAND ${ARGN})
  set_tests_properties(tls_${name}_readiness tls_${name}_io_uring PROPERTIES
    FIXTURES_REQUIRED tls_certificates WORKING_DIRECTORY ${certificates})
endfunction()

tls_engine_test(sockets tls_tests --gtest_filter=sockets.*)
tls_engine_test(interop ${python} ${CMAKE_CURRENT_SOURCE_DIR}/interop_test.py $<TARGET_FILE:tls_peer>)
# fetch needs the same parser as httpd. Asking for fetch itself would hide the loss of its target.
if(TARGET httpd)
  tls_engine_test(fetch ${python} ${CMAKE_CURRENT_SOURCE_DIR}/fetch_test.py $<TARGET_FILE:fetch>)
endif()
