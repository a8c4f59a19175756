find_package(Python3 COMPONENTS Interpreter)

foreach(example IN ITEMS inside_glib curl_fetch)
  if(TARGET ${example} AND Python3_FOUND)
    add_test(NAME foreign.${example}
      COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/${example}_test.py)
    set_tests_properties(foreign.${example} PROPERTIES
      ENVIRONMENT EXAMPLE=$<TARGET_FILE:${example}> TIMEOUT 120)
  endif()
endforeach()
