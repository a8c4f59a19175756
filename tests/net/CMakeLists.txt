if(NOT TARGET evloom::evloom)
  return()
endif()

# One translation unit, because parsing the headers is most of the build.
evloom_gtest(net_tests names_test.cpp sockets_test.cpp datagram_test.cpp passing_test.cpp)
set_target_properties(net_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})
target_link_libraries(net_tests PRIVATE evloom_test_worlds)

if(TARGET evloom::dns)
  target_sources(net_tests PRIVATE dns_test.cpp)
  target_link_libraries(net_tests PRIVATE evloom::dns)
else()
  add_test(NAME net_dns COMMAND sh -c "exit 77")
  set_tests_properties(net_dns PROPERTIES SKIP_RETURN_CODE 77)
endif()

if(EVLOOM_SANITIZE MATCHES "undefined")
  target_compile_definitions(net_tests PRIVATE EVLOOM_TEST_UNDER_UBSAN)
endif()

evloom_engine_test(net LABELS threads COMMAND net_tests)
evloom_simulated_test(net net_tests)
