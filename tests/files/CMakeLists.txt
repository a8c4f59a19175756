if(NOT TARGET evloom::evloom)
  return()
endif()

evloom_gtest(file_tests ../cxx_faults/kit.cpp
  children_test.cpp open_files_test.cpp paths_test.cpp serving_test.cpp)
target_link_libraries(file_tests PRIVATE evloom_test_worlds)
# One translation unit, for the reason that ../cxx_faults gives.
set_target_properties(file_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY} UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(file_tests PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
if(EVLOOM_SANITIZE)
  target_compile_definitions(file_tests PRIVATE EVLOOM_TEST_SANITIZED)
endif()
if(EVLOOM_SANITIZE MATCHES "undefined")
  target_compile_definitions(file_tests PRIVATE EVLOOM_TEST_UNDER_UBSAN)
endif()

evloom_engine_test(files LABELS threads COMMAND file_tests --gtest_brief=1)
evloom_simulated_test(files file_tests)
