# Debian's own builds of programs that use libev, doing real work on our library. They need root,
# and cannot load a library that was built with a sanitizer.
if(EVLOOM_SANITIZE OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

add_library(backend_probe MODULE backend_probe.c)
target_link_libraries(backend_probe PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(backend_probe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

file(GLOB cases CONFIGURE_DEPENDS cases/[a-z]*)
foreach(case IN LISTS cases)
  cmake_path(GET case FILENAME name)
  add_test(NAME clients.${name} COMMAND ${case} $<TARGET_FILE_DIR:evloom::ev>)
  add_test(NAME clients.${name}.io_uring COMMAND needs_ring ${case} $<TARGET_FILE_DIR:evloom::ev>)
  # Alone, because they check how long timeouts take. The limit allows for installing packages.
  set_tests_properties(clients.${name} clients.${name}.io_uring PROPERTIES
    LABELS extra RUN_SERIAL ON TIMEOUT 600)
  set_tests_properties(clients.${name}.io_uring PROPERTIES LABELS "extra;thorough"
    ENVIRONMENT BACKEND_PROBE=$<TARGET_FILE:backend_probe> SKIP_RETURN_CODE 77)
endforeach()
