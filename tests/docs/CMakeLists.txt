# Sanitizers change nothing here: the examples are compiled, not run.
if(EVLOOM_SANITIZE)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)

add_test(NAME docs.examples COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/compile-examples
  ${PROJECT_SOURCE_DIR}/include ${pages} ${PROJECT_SOURCE_DIR}/man/evloom.3)
set_tests_properties(docs.examples PROPERTIES
  ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}" TIMEOUT 300)

add_test(NAME docs.links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-links ${pages})
set_tests_properties(docs.links PROPERTIES TIMEOUT 60)
