if(NOT TARGET evloom::evloom OR NOT EVLOOM_SIM)
  return()
endif()

# One translation unit, because parsing the headers is most of the build.
evloom_gtest(sim_tests hosts_test.cpp network_test.cpp disk_test.cpp explore_test.cpp
  corners_test.cpp comparison_test.cpp chaos_test.cpp)
set_target_properties(sim_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})
target_compile_options(sim_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
target_link_libraries(sim_tests PRIVATE evloom_test_worlds)
add_test(NAME sim COMMAND sim_tests --gtest_brief=1)
set_tests_properties(sim PROPERTIES TIMEOUT 300)

if(NOT CMAKE_CROSSCOMPILING)
  find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
  add_executable(trace_writer trace_writer.cpp)
  target_compile_options(trace_writer PRIVATE ${EVLOOM_TEST_OPTIMISATION})
  target_link_libraries(trace_writer PRIVATE evloom::evloom)
  add_test(NAME sim.trace COMMAND Python3::Interpreter -B
    ${CMAKE_CURRENT_SOURCE_DIR}/trace_test.py $<TARGET_FILE:trace_writer>)
  set_tests_properties(sim.trace PROPERTIES TIMEOUT 60)
endif()
