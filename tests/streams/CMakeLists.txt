if(NOT TARGET evloom::evloom)
  return()
endif()

evloom_gtest(streams_tests laws_test.cpp writer_test.cpp)
target_link_libraries(streams_tests PRIVATE evloom_test_worlds)
# One translation unit, since most of the time goes to the headers.
set_target_properties(streams_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})

evloom_engine_test(streams COMMAND streams_tests)
evloom_simulated_test(streams streams_tests)
