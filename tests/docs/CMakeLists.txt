# The examples are built as a reader would build them, so they could not load a sanitized library.
if(EVLOOM_SANITIZE OR CMAKE_CROSSCOMPILING)
  return()
endif()

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/*.md ${PROJECT_SOURCE_DIR}/docs/*.md)
file(GLOB manuals CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/man/*.3)

# An example gets each library whose header, <evloom/NAME.hpp>, it includes.
set(libraries --core=$<TARGET_FILE:evloom::ev>)
foreach(name IN ITEMS evloom tls dns)
  if(TARGET evloom::${name})
    list(APPEND libraries --library=${name}=$<TARGET_FILE:evloom::${name}>)
  else()
    list(APPEND libraries --without=${name})
  endif()
endforeach()
if(NOT EVLOOM_SIM)
  list(APPEND libraries --without=sim)
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME docs.examples COMMAND Python3::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/examples.py
  --include=${PROJECT_SOURCE_DIR}/include ${libraries} ${pages} ${manuals})
set_tests_properties(docs.examples PROPERTIES
  ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}" TIMEOUT 600 COST 100)

add_test(NAME docs.links COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-links ${pages})
set_tests_properties(docs.links PROPERTIES TIMEOUT 60)
