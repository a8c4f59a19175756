if(NOT TARGET evloom::evloom)
  return()
endif()

evloom_gtest(serving_tests scope_test.cpp server_test.cpp relay_test.cpp)
target_link_libraries(serving_tests PRIVATE evloom_test_worlds)
# One translation unit, since most of the time goes to the headers.
set_target_properties(serving_tests PROPERTIES UNITY_BUILD ${EVLOOM_UNITY})
evloom_engine_test(serving LABELS threads COMMAND serving_tests)
evloom_simulated_test(serving serving_tests)

find_package(Python3 COMPONENTS Interpreter)
if(NOT Python3_FOUND OR NOT TARGET kv)
  return()
endif()

function(example_test name labels)
  evloom_engine_test(serving_${name} LABELS ${labels} COMMAND Python3::Interpreter -B
    ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.py $<TARGET_FILE_DIR:kv>)
endfunction()

example_test(kv "")
if(TARGET tls_proxy)
  example_test(tls_proxy "")
endif()
if(TARGET httpd)
  example_test(httpd "")
  example_test(stopped extra)
endif()
