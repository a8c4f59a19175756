function(add_script_test name)
  add_test(NAME headers.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check-${name} ${ARGN})
  set_tests_properties(headers.${name} PROPERTIES
    ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}" TIMEOUT 180)
endfunction()

if(CMAKE_CROSSCOMPILING)
  return()
endif()

add_script_test(standards ${PROJECT_SOURCE_DIR}/include)
add_script_test(switches ${PROJECT_SOURCE_DIR}/include)
# A sanitizer adds its own symbols and libraries.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT EVLOOM_SANITIZE)
  add_script_test(library $<TARGET_FILE:ev> $<TARGET_FILE:ev_static>)
  add_script_test(layer-check ${PROJECT_SOURCE_DIR}/scripts/check-layers)
endif()

# Never built: it gives editors and clang-tidy the flags for these files.
add_library(header_uses OBJECT EXCLUDE_FROM_ALL every_class.cpp every_macro.c)
target_link_libraries(header_uses PRIVATE evloom::ev)
