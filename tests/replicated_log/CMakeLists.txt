if(NOT TARGET replicated_log OR CMAKE_CROSSCOMPILING)
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME replicated_log.command COMMAND Python3::Interpreter -B
  ${CMAKE_CURRENT_SOURCE_DIR}/command_test.py $<TARGET_FILE:replicated_log>)
set_tests_properties(replicated_log.command PROPERTIES TIMEOUT 300)

# It builds its copy as a user would, so it could not load a sanitized library.
if(NOT EVLOOM_SANITIZE)
  add_test(NAME replicated_log.planted_bugs COMMAND Python3::Interpreter -B
    ${CMAKE_CURRENT_SOURCE_DIR}/planted_bugs_test.py $<TARGET_FILE:replicated_log>
    $<TARGET_FILE:evloom::evloom> $<TARGET_FILE:evloom::ev>)
  set_tests_properties(replicated_log.planted_bugs PROPERTIES LABELS extra TIMEOUT 900
    ENVIRONMENT "CXX=${CMAKE_CXX_COMPILER}")
endif()
