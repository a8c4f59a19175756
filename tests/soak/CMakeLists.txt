if(NOT TARGET fault_kit)
  add_subdirectory(../faults faults EXCLUDE_FROM_ALL)
endif()

add_executable(soak soak.c)
target_link_libraries(soak PRIVATE fault_kit evloom::ev)

add_test(NAME soak.small COMMAND soak soak.server)
add_test(NAME soak.large COMMAND soak soak.server)
set_tests_properties(soak.small soak.large PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
set_tests_properties(soak.small PROPERTIES ENVIRONMENT "SOAK_CONNECTIONS=400;SOAK_SECONDS=3")
set_tests_properties(soak.large PROPERTIES ENVIRONMENT "SOAK_SECONDS=12" LABELS "extra;thorough")
